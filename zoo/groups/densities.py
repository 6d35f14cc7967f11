"""Histograms of the steps and turning angles with their fitted densities, as plain arrays."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target
from movezoo.models.parts.emissions.step_lengths import StepLength
from movezoo.models.parts.emissions.turns import Turn

_BINS, _POINTS, _ROWS = 35, 240, 512


def densities(
    target: Target, point: np.ndarray, observed: xr.Dataset, probability: np.ndarray
) -> xr.Dataset:
    """The group `densities`, which is empty unless the model has steps or angles.

    `probability` has a column for each mode of each state. Each density is weighted by its share of
    the values, so their sum should follow the histogram.
    Parameters that vary are averaged over a sample of the rows. On a `log` scale,
    densities are of the value's logarithm to base 10.
    """
    hidden = target.structure.hidden
    assert hidden
    kinds = {k: type(stream.site.emission) for k, stream in hidden.streams.items()}
    values = {k: observed[k].values for k in kinds if issubclass(kinds[k], StepLength | Turn)}
    values = {name: value for name, value in values.items() if (abs(value) > 0).any()}
    if not values:
        return xr.Dataset()
    found = {name: _histogram(values[name], issubclass(kinds[name], Turn)) for name in values}
    rows = np.linspace(0, target.rows - 1, _ROWS).astype(int) if target.local else slice(None)
    weights = {}
    for name, value in values.items():
        own = probability * np.isfinite(value)[:, None]
        weights[name] = own[rows] * own.sum(axis=0) / own.sum() / own[rows].sum(axis=0).clip(1e-300)
    sample = target.take(rows) if isinstance(rows, np.ndarray) else target
    grids = {name: each["value"].values for name, each in found.items()}
    for name, curves in jax.device_get(_curves(sample, point, grids, weights)).items():
        stretch = grids[name][:, None] * np.log(10) if found[name]["log"] else 1.0
        by_state = curves.reshape(len(curves), -1, hidden.chain.states).sum(axis=1)
        found[name]["fitted"] = ("point", "state"), by_state * stretch
    return xr.concat(list(found.values()), "quantity").assign_coords(quantity=list(found))


def _histogram(value: np.ndarray, turns: bool) -> xr.Dataset:
    value = value[np.isfinite(value)]
    shown, log, low, high = value, False, -np.pi, np.pi
    if not turns:
        shown = value[value > 0]
        low, middle, high = np.quantile(shown, [0.002, 0.5, 0.998])
        log = high > 6 * middle
        low, high = (low / 1.5 if log else 0.0), 1.1 * high
    spaced = partial(np.geomspace if log else np.linspace, low, high)
    edges = spaced(_BINS + 1)
    heights = (
        np.histogram(shown, edges)[0] / len(value) / np.diff(np.log10(edges) if log else edges)
    )
    return xr.Dataset(
        {
            "edge": ("bound", edges),
            "observed": ("bin", heights),
            "value": ("point", spaced(2 * _POINTS + 1)[1::2]),
            "log": int(log),
            "unit": "rad" if turns else "m",
            "zeros": 1 - len(shown) / len(value),
        }
    )


@interpreted
def _curves(target: Target, point: Array, grids: dict, weights: dict) -> dict[str, Array]:
    """Each stream's (point, state) densities on its grid, summed with (row, state) weights."""
    hidden = target.run(point).hidden
    assert hidden

    def at(name: str, value: Array) -> Array:
        return (jnp.exp(hidden.streams[name].site.emission.log_prob(value)) * weights[name]).sum(0)

    return {name: jax.lax.map(partial(at, name), grid) for name, grid in grids.items()}
