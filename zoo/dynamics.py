"""Estimate the drift and diffusion functions of an observed series."""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from movezoo.binding.bind import check_seed
from movezoo.inference.programs.program import compiled
from movezoo.messages import logger
from movezoo.models.parts.data import Series
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.simulators import densities
from movezoo.models.parts.simulators.drift_diffusion import Dynamics, learn
from movezoo.reading.series import read_series

DRAWS = 200
_LEAST_STEPS, _LEAST_VALUES = 100, 10


def drift_diffusion(
    data: Any, *, symmetric: bool = False, seed: int = 0, **reading: Any
) -> pd.DataFrame:
    """Learn F and D in dU = F(U) dt + sqrt(D(U)) dW from each column of a series, on its own.

    Args:
        data: what `read_series` returns, or anything that it reads. Steps may be uneven.
        symmetric: whether the sign is arbitrary, so that F is odd and D is even.
        seed: for the draws that give the bands.
        reading: options of `read_series`, such as `columns`.

    Returns:
        For each `column`, at each `value` over its range: the `drift`, the `diffusion` and the
        stationary `density` that they imply, each with a 95% band as `_lower` and `_upper`. Rates
        are per minute, or per step if there are no times; `attrs["time_unit"]` says which.
    """
    check_seed(seed)
    series = data if isinstance(data, Series) else read_series(data, **reading)
    if not isinstance(data, Series):
        for warning in series.record["warnings"]:
            logger.warning(warning)
    tables, minutes, burst = [], np.cumsum(series.clock.step), np.cumsum(series.clock.opens)
    for name, values in zip(series.columns, series.values.T, strict=True):
        rows = np.flatnonzero(~np.isnan(values))
        starts, ends = (each[np.diff(burst[rows]) == 0] for each in (rows[:-1], rows[1:]))
        if len(ends) < _LEAST_STEPS:
            raise InputError(
                f"Drift and diffusion need at least {_LEAST_STEPS} steps within bursts, and "
                f"{name!r} has {len(ends)}. Give a longer series; if the bursts are short, see "
                "max_gap."
            )
        before, after, dt = values[starts], values[ends], minutes[ends] - minutes[starts]
        if len(np.unique(abs(before))) < _LEAST_VALUES or not np.std((after - before) / dt) > 1e-12:
            raise InputError(
                f"Column {name!r} takes few values or changes at a steady rate, so it is no "
                "diffusion. Choose others with columns."
            )
        with jax.enable_x64():
            key, pairs = jax.random.key(seed), (before, after, dt)
            found = learn(key, *pairs, symmetric=symmetric, draws=DRAWS, steps=200)
            table = bands(found, _log_density(found, np.median(dt), symmetric), symmetric)
        tables.append(table.assign(column=name).set_index("column"))
    table = pd.concat(tables).reset_index()
    table.attrs["time_unit"] = series.record["time_unit"]
    return table


@compiled(static=("symmetric",))
def _log_density(dynamics: Dynamics, usual: Array, symmetric: bool) -> Array:
    """The (draw, cell) log stationary density of the chain whose time step is `usual`."""
    grid, steps = dynamics.grid, (dynamics.drift * usual, dynamics.diffusion * usual)

    def under(density: Any) -> Array:
        return jax.lax.map(lambda step: density(grid, grid, *step, symmetric), steps)

    # The grid cannot resolve a transition density narrower than one cell. For such short steps the
    # continuous-time (Fokker-Planck) limit is accurate, so it is used instead.
    resolved = steps[1][0].min() > (grid[1] - grid[0]) ** 2
    both = (partial(under, each) for each in (densities.discrete_kernel, densities.fokker_planck))
    return jax.lax.cond(resolved, *both)


def bands(dynamics: Dynamics, log_density: np.ndarray, symmetric: bool) -> pd.DataFrame:
    """Tabulate the drift, diffusion and density over the grid, with 95% bands.

    The first row of each curve is the estimate, and the others are draws. If `symmetric`, the
    curves are mirrored to negative values.
    """
    grid, drift, diffusion = map(np.asarray, dynamics[:3])
    curves = {"drift": drift, "diffusion": diffusion, "density": np.exp(np.asarray(log_density))}
    if symmetric:
        grid = np.r_[-grid[::-1], grid]
        curves = {k: np.c_[v[:, ::-1] * (-1 if k == "drift" else 1), v] for k, v in curves.items()}
    table = pd.DataFrame({"value": grid})
    for name, rows in curves.items():
        table[name] = rows[0]
        table[[f"{name}_lower", f"{name}_upper"]] = np.quantile(rows[1:], [0.025, 0.975], axis=0).T
    return table
