"""The group `streams` of a fit: each additional stream's histogram, as observed and as fitted."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target
from movezoo.models.parts.data import Derived
from movezoo.models.parts.emissions.measured import FAMILIES
from movezoo.models.parts.handlers.streams import streams_in

_BINS, _ROWS, _TAIL = 40, 2000, 0.001


def histograms(target: Target, point: np.ndarray, probability: np.ndarray) -> xr.Dataset:
    """For each stream, bin and state, the `observed` and `fitted` shares of the stream's values.

    A bin whose `lower` and `upper` are equal is a mass at 0 or 1.
    """
    present = [made for made in streams_in(target.data) if made.labels.present]
    tables = [_histogram(target, point, probability, made) for made in present]
    table = pd.concat(tables) if tables else pd.DataFrame()
    return xr.Dataset({name: ("entry", table[name].tolist()) for name in table})


def _histogram(
    target: Target, point: np.ndarray, probability: np.ndarray, made: Derived
) -> pd.DataFrame:
    stream, rows = made.labels, np.flatnonzero(~np.isnan(made.rows[0]))
    values, weights = made.rows[0][rows], probability[rows] / len(rows)
    masses = np.flatnonzero(stream.masses).astype(float)
    between = ~np.isin(values, masses)
    edges = _edges(values[between], stream.family, made.constants[2] * 12**0.5)

    # Parameters may differ between rows, so each state's curve is a mean over rows drawn from it.
    shares, steps = weights.sum(axis=0), (np.arange(_ROWS) + 0.5) / _ROWS
    typical = [np.searchsorted(each, steps * each[-1]) for each in weights.cumsum(axis=0).T]
    typical = rows[np.transpose(typical)]
    below, at = jax.device_get(_fitted(stream.site, target, point, typical, edges))
    at = at[list(stream.masses)]
    bins = [np.histogram(values[between], edges, weights=each)[0] for each in weights[between].T]
    seen = np.vstack([np.transpose(bins), (values == masses[:, None]) @ weights])
    states = len(shares)
    return pd.DataFrame(
        {
            "stream": stream.column,
            "family": stream.family,
            "lower": np.r_[edges[:-1], masses].repeat(states),
            "upper": np.r_[edges[1:], masses].repeat(states),
            "state": np.tile(1 + np.arange(states), len(seen)),
            "observed": seen.ravel(),
            "fitted": (np.vstack([np.diff(below, axis=0), at]) * shares).ravel(),
        }
    )


def _edges(values: np.ndarray, family: str, grain: float) -> np.ndarray:
    """Bin edges halfway between recordable values, so that rounding leaves no artefacts."""
    kind, values = FAMILIES[family], values if len(values) else np.array([0.5])
    grain = grain if kind.spread else 1.0
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    spaced = np.geomspace if family in ("gamma", "lognormal") else np.linspace
    places = np.unique(np.round((spaced(low, high + grain, _BINS + 1) - low) / grain))
    edges = low + grain * (places - 0.5)
    if kind.spread and kind.low == 0:
        edges = edges.clip(low / 2, kind.high - (1 - high) / 2)
    return edges


@interpreted(static=("site",))
def _fitted(
    site: str, target: Target, point: Array, rows: Array, edges: Array
) -> tuple[Array, Array]:
    """The (edge, state) cdf at the edges and the (2, state) masses at 0 and 1.

    Both are averaged over `rows`, which is (n, state).
    """
    hidden = target.run(point).hidden
    assert hidden
    emission = hidden.streams[site].site.emission

    def own(x: Array) -> Array:
        return x[rows, jnp.arange(x.shape[1])] if x.shape[1:] == rows.shape[1:] else x

    emission = jax.tree.map(own, emission)
    below, at = (
        emission.up_to(edges[:, None, None]),
        emission.log_prob(jnp.arange(2.0)[:, None, None]),
    )
    return below.mean(axis=1), jnp.exp(at).mean(axis=1)
