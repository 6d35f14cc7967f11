"""The pointwise log likelihood: its terms summed by group, and their derivatives.

Each term is the log density of one observation given those before it.
"""

from functools import partial

import jax
import numpy as np
from jax import Array

from movezoo.inference.effect_layout import group_of_rows, layout_of
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.optimise import differences
from movezoo.inference.passes import terms
from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target

_BATCH = 64  # points in a call, so that one program serves any number
_STEP = 0.02  # of the finite differences, in standard deviations


@interpreted
def values_at(target: Target, points: Array) -> dict[str, Array]:
    """Every site's value, by name, at each row of the (point, free) array `points`."""
    return jax.vmap(lambda point: target.run(point).values)(points)


@interpreted
def log_priors(target: Target, points: Array) -> Array:
    """As `log_prior`, for use within compiled code."""
    return jax.vmap(lambda point: target.run(point).log_prior)(points)


def log_prior(target: Target, points: np.ndarray) -> np.ndarray:
    """(n,) the log prior at (n, free) points."""
    parts = np.resize(points, (-(-len(points) // _BATCH), _BATCH, points.shape[1]))
    return np.concatenate([log_priors(target.for_priors, each) for each in parts])[: len(points)]


def log_posterior(target: Target, points: np.ndarray) -> np.ndarray:
    """(n,) the log posterior at (n, free) points, up to a constant."""
    likelihood = np.array(thread_map(lambda x: terms(target, x).sum(), points))
    return likelihood + log_prior(target, points)


def summed(target: Target, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n, group) the log likelihood of each group of terms at (n, free) points.

    `groups` gives each term's group, or -1 to leave the term out.
    """
    return np.array(thread_map(partial(_by_group, target, groups), points))


def _by_group(target: Target, groups: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.bincount(groups + 1, terms(target, point))[1:]


def slopes(target: Target, point: np.ndarray, axes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(group, axis) each group's gradient along the columns of `axes`, at one pass per column."""
    changes = differences.forward(partial(_by_group, target, groups), point, _STEP / 10 * axes.T)
    return changes.T / (_STEP / 10)


def derivatives(
    target: Target, point: np.ndarray, axes: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's log likelihood, and its first and second derivatives along `axes`' columns.

    The shapes are (group,), (axis, group) and (axis, group).
    """
    value = _by_group(target, groups, point)
    sides = differences.either_side(partial(_by_group, target, groups), point, _STEP * axes.T)
    up, down = sides.reshape(2, -1, len(value))
    return value, (up - down) / (2 * _STEP), (up + down - 2 * value) / _STEP**2


def expanded(
    target: Target, point: np.ndarray, draws: np.ndarray, spread: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Approximate `summed` at `draws` by a second-order Taylor expansion about `point`.

    The expansion is along the axes of the covariance `spread`. It suits draws from a Gaussian
    approximation, which rest on the same expansion, and takes two passes for each parameter in
    place of one for each draw. Cross terms between axes are left out: they average to zero over the
    draws, and nearly cancel over the groups.
    """
    shared, axes = shared_axes(target, spread)
    value, slope, curvature = derivatives(target, point, axes, groups)
    z = np.linalg.solve(axes[shared], (draws - point)[:, shared].T).T
    total = value + z @ slope + z**2 @ curvature / 2
    if not (layout := layout_of(target)):
        return total

    # Individuals are independent given the shared parameters, so one axis can move the same effect
    # in all of them.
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
    """The indices that are not random effects, and (free, shared) axes for their covariance.

    `axes[shared]` is the Cholesky factor of that block of the covariance `spread`. Along each axis,
    any random effects move by their regression on the shared entries.
    """
    layout = layout_of(target)
    shared = np.setdiff1d(np.arange(len(spread)), layout.own if layout else [])
    root = np.linalg.cholesky(spread[np.ix_(shared, shared)])
    axes = np.linalg.solve(root, spread[shared]).T
    axes[shared] = root
    return shared, axes
