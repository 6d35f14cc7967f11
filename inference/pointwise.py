"""The log likelihood as a sum of terms, one for each observation given those before it."""

from functools import partial

import jax
import numpy as np
from jax import Array

from movezoo.inference.effect_layout import group_of_rows, layout_of
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.optimise import differences
from movezoo.inference.passes import terms
from movezoo.inference.target import Target

_NUDGE = 0.02  # of a standard deviation


@jax.jit
def log_prior(target: Target, points: Array) -> Array:
    """(n,) at (n, free) points."""
    return jax.vmap(lambda point: target.run(point).log_prior)(points)


def log_posterior(target: Target, points: np.ndarray) -> np.ndarray:
    """(n,) at (n, free) points, up to a constant."""
    likelihood = np.array(thread_map(lambda x: terms(target, x).sum(), points))
    return likelihood + np.asarray(log_prior(target, points))


def summed(target: Target, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n, group) at (n, free) points. `groups` numbers each term's, or is -1 to leave it out."""
    return np.array(thread_map(partial(_by_group, target, groups), points))


def _by_group(target: Target, groups: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.bincount(groups + 1, terms(target, point))[1:]


def slopes(target: Target, point: np.ndarray, axes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(group, axis) each group's score along the columns of `axes`, in one pass for each."""
    changes = differences.forward(partial(_by_group, target, groups), point, _NUDGE / 10 * axes.T)
    return changes.T / (_NUDGE / 10)


def derivatives(
    target: Target, point: np.ndarray, axes: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's value, and its (axis, group) slope and curvature along the columns of `axes`."""
    value = _by_group(target, groups, point)
    sides = differences.either_side(partial(_by_group, target, groups), point, _NUDGE * axes.T)
    up, down = sides.reshape(2, -1, len(value))
    return value, (up - down) / (2 * _NUDGE), (up + down - 2 * value) / _NUDGE**2


def expanded(
    target: Target, point: np.ndarray, draws: np.ndarray, spread: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """As `summed`, to second order about `point`, along the axes of the covariance `spread`.

    This suits draws from a Gaussian approximation, which rest on the same expansion. It takes two
    passes for each parameter in place of one for each draw. Products of two axes are left out:
    they average to zero over the draws, and nearly cancel over the groups.
    """
    shared, axes = shared_axes(target, spread)
    value, slope, curvature = derivatives(target, point, axes, groups)
    z = np.linalg.solve(axes[shared], (draws - point)[:, shared].T).T
    total = value + z @ slope + z**2 @ curvature / 2
    if not (layout := layout_of(target)):
        return total

    # Given the rest, individuals are independent, so one axis serves an effect of them all.
    own, rest = layout.own, draws - point - z @ axes.T
    roots = np.linalg.cholesky(spread[own[..., None], own[:, None]] - axes[own] @ axes[own].mT)
    z, axes = np.linalg.solve(roots, rest.T[own]), np.zeros((len(point), own.shape[1]))
    axes[own] = roots
    _, slope, curvature = derivatives(target, point, axes, groups)
    firsts = np.unique(groups, return_index=True)[1][-len(value) :]
    owners = group_of_rows(target).take(firsts, mode="clip")
    for k in range(own.shape[1]):
        each = z[owners, k].T
        total += each * (slope[k] + each * curvature[k] / 2)
    return total


def shared_axes(target: Target, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries that are no individual's own, and the (free, shared) axes of their covariance.

    Along those, any individual effects follow their regression on the others.
    """
    layout = layout_of(target)
    shared = np.setdiff1d(np.arange(len(spread)), layout.own if layout else [])
    root = np.linalg.cholesky(spread[np.ix_(shared, shared)])
    axes = np.linalg.solve(root, spread[shared]).T
    axes[shared] = root
    return shared, axes
