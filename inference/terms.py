"""The log likelihood as a sum of terms, one for each observation given those before it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.decode import one_step_terms
from movezoo.inference.objective import side_by_side
from movezoo.inference.target import Target
from movezoo.models.parts.data import Series, Tracks

_NUDGE = 0.02  # of a standard deviation


@jax.jit
def _terms(target: Target, point: Array) -> tuple[Array, Array, Array]:
    run, data = target.run(point), target.data
    rows = len(data.clock.step) if isinstance(data, Tracks | Series) else 0
    by_row, others = jnp.zeros(rows), [jnp.zeros(0)]
    if run.hidden:
        by_row = jnp.where(run.hidden.scored(), one_step_terms(run.hidden, target.cutoffs), 0.0)
    for each in run.plain_terms().values():
        if each.shape[:1] == (rows,):
            by_row += each.reshape(rows, -1).sum(axis=1)
        else:
            others.append(each.ravel())
    return by_row, jnp.concatenate(others), run.log_prior


def terms(target: Target, point: np.ndarray) -> np.ndarray:
    """One for each row of the data, 0 if it is unscored, then any that belong to no row."""
    return np.concatenate(_terms(target, point)[:2])


def log_posterior(target: Target, points: np.ndarray) -> np.ndarray:
    """(n,) at (n, free) points, up to a constant."""
    return np.array(
        side_by_side(lambda x: sum(map(np.sum, jax.device_get(_terms(target, x)))), points)
    )


def summed(target: Target, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n, group) at (n, free) points. `groups` numbers each term's, or is -1 to leave it out."""
    return np.array(side_by_side(lambda x: np.bincount(groups + 1, terms(target, x))[1:], points))


def derivatives(
    target: Target, point: np.ndarray, axes: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's value, and its (axis, group) slope and curvature along the columns of `axes`."""
    nudges = _NUDGE * np.vstack([0 * point, axes.T, -axes.T])
    value, up, down = np.split(summed(target, point + nudges, groups), [1, 1 + len(point)])
    return value[0], (up - down) / (2 * _NUDGE), (up + down - 2 * value) / _NUDGE**2


def expanded(
    target: Target, point: np.ndarray, draws: np.ndarray, spread: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """As `summed`, to second order about `point`, along the axes of the covariance `spread`.

    This suits draws from a Gaussian approximation, which rest on the same expansion. It takes two
    passes for each parameter in place of one for each draw. Products of two axes are left out:
    they average to zero over the draws, and nearly cancel over the groups.
    """
    axes = np.linalg.cholesky(spread)
    value, slope, curvature = derivatives(target, point, axes, groups)
    z = np.linalg.solve(axes, (draws - point).T).T
    return value + z @ slope + z**2 @ curvature / 2
