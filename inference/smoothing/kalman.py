"""A Kalman smoother for position and velocity in the plane, on a block of nodes.

A node is a time, with or without a fix, and a leg is the interval between two nodes. The state
vector is the position east and north, then the velocity on each axis. Every array ends in a lane
axis, a batch in which each lane has its own sequence of hidden states. The backward pass is de
Jong's, which inverts only the 2 by 2 covariance of a fix, so a leg may have any length, even 0.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float

from movezoo.inference.programs.program import compiled
from movezoo.models.parts.emissions.integrated_ou import Process
from movezoo.models.parts.emissions.kalman import Noise

_ONE, _WHOLE, _SEEN = (np.eye(*shape)[..., None] for shape in ((2, 2), (4, 4), (4, 2)))


class Nodes(NamedTuple):
    """What is known of each node, and of the leg that ends at it."""

    minutes: Float[ArrayLike, "node 1"]
    tau: Float[ArrayLike, "node lane"]
    sigma: Float[ArrayLike, "node lane"]
    drift: Float[ArrayLike, "node 2 lane"]
    fresh: Bool[ArrayLike, "node lane"]  # whether the leg starts with a stationary velocity
    opens: Bool[ArrayLike, "node 1"]  # whether nothing is known of the position before its fix
    seen: Bool[ArrayLike, "node 1"]
    fix: Float[ArrayLike, "node 2 1"]
    error: Float[ArrayLike, "node 2 2 lane"]  # the fix's covariance
    noise: Float[ArrayLike, "node 3 2 lane"]  # zeros give the mean, and standard normals a draw


class Flips(NamedTuple):
    """A proposal to switch each fix between ordinary and wild, which changes its error variance."""

    variance: Float[ArrayLike, "node lane"]  # the change in variance on each axis
    threshold: Float[ArrayLike, "node lane"]  # the gain in log likelihood needed to accept it


class Moments(NamedTuple):
    """A mean and covariance or, in the backward pass, de Jong's vector r and matrix N.

    Those are the gradient and minus the Hessian of the later fixes' log likelihood.
    """

    first: Float[ArrayLike, "*node 4 1 lane"]
    second: Float[ArrayLike, "*node 4 4 lane"]


class _Filtered(NamedTuple):
    kalman_state: Moments
    transition: Array
    gain: Array
    precision: Array  # of the innovation, and 0 where there is no fix or a burst opens
    surprise: Array


def _dot(*matrices: ArrayLike) -> Array:
    *others, last = map(jnp.asarray, matrices)
    return (_dot(*others)[:, :, None] * last).sum(axis=1) if others else last


def _transposed(matrix: ArrayLike) -> Array:
    return jnp.swapaxes(matrix, 0, 1)


def _determinant(m: Any) -> Array:
    return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]


def _inverse(m: Any) -> Array:
    return ((m[0, 0] + m[1, 1]) * _ONE - m) / _determinant(m)


def _root(a: Array, b: Array, c: Array) -> Array:
    """(node, 2, 2, lane) the Cholesky factor of [[a, b], [b, c]], which may be singular."""
    below = jnp.where(a > 0, b / jnp.sqrt(a), 0.0)
    return _square(jnp.sqrt(a), 0.0, below, jnp.sqrt(jnp.maximum(c - below**2, 0.0)))


def _square(*entries: ArrayLike) -> Array:
    stacked = jnp.stack(jnp.broadcast_arrays(*entries), axis=1)
    return stacked.reshape(len(stacked), 2, 2, -1)


def _on_both_axes(matrix: Array) -> Array:
    return (matrix[:, None, :, None] * _ONE[:, None]).reshape(4, 4, -1)


def _legs(nodes: Nodes) -> tuple[Array, Array, Array]:
    """Each leg's transition matrix and noise covariance on one axis, and its offset on both.

    The offset is the drift's contribution plus any sampled process noise.
    """
    tau, sigma, exact = jnp.asarray(nodes.tau), jnp.asarray(nodes.sigma), Noise(jnp.zeros(()))
    motion = Process(tau, sigma, None, exact, exact).motion(jnp.asarray(nodes.minutes))
    reach, decay, pp, pv, vv, settled = motion[:6]
    kept, new = jnp.where(nodes.fresh, 0.0, 1.0), jnp.where(nodes.fresh, settled, 0.0)
    pp, pv, vv = pp + new * reach**2, pv + new * reach * decay, vv + new * decay**2
    pull = jnp.stack([nodes.minutes - kept * reach, 1 - kept * decay], axis=1)
    shaken = jax.vmap(_dot)(_root(pp, pv, vv), jnp.asarray(nodes.noise)[:, :2])
    added = pull[:, :, None] * jnp.asarray(nodes.drift)[:, None] + shaken
    transition = _square(1.0, kept * reach, 0.0, kept * decay)
    return transition, _square(pp, pv, pv, vv), added.reshape(len(added), 4, 1, -1)


def _filter(before: Moments, nodes: Nodes) -> tuple[Moments, _Filtered]:
    """Kalman-filter a block. Noise added to legs and fixes turns the smoothed mean into a draw."""

    def step(kalman_state: Moments, node: tuple) -> tuple[Moments, _Filtered]:
        transition, spread, added, fix, error, opens, seen = node
        ahead = _on_both_axes(transition)
        mean = _dot(ahead, kalman_state.first) + added
        variance = _dot(ahead, kalman_state.second, _transposed(ahead)) + _on_both_axes(spread)
        precision = jnp.where(seen & ~opens, _inverse(variance[:2, :2] + error), 0.0)
        gain = jnp.where(opens, _SEEN, _dot(variance[:, :2], precision))
        left, surprise = _left(gain), fix - mean[:2]
        variance = _dot(left, variance, _transposed(left)) + _dot(gain, error, _transposed(gain))
        kalman_state = Moments(mean + _dot(gain, surprise), variance)
        return kalman_state, _Filtered(kalman_state, transition, gain, precision, surprise)

    error, noise = jnp.asarray(nodes.error), jnp.asarray(nodes.noise)[:, 2, :, None]
    shaken = jax.vmap(_dot)(_root(error[:, 0, 0], error[:, 0, 1], error[:, 1, 1]), noise)
    fix = jnp.asarray(nodes.fix)[:, :, None] + shaken
    return lax.scan(step, before, (*_legs(nodes), fix, error, nodes.opens, nodes.seen))


def _left(gain: Array) -> Array:
    """I - KH, for the Kalman gain K and the matrix H that picks out the position."""
    return jnp.subtract(_WHOLE, jnp.pad(gain, ((0, 0), (0, 2), (0, 0))))


@compiled
def forward(before: Moments, nodes: Nodes) -> Moments:
    """The filtered mean and covariance after the block, given those before it."""
    return _filter(before, nodes)[0]


@compiled(static=("spread",))
def backward(
    before: Moments, after: Moments, nodes: Nodes, flips: Flips | None = None, spread: bool = False
) -> tuple[Moments, Array | Moments]:
    """Smooth a block. Returns the backward `Moments` for the block before, and a result per node.

    By default the result is the smoothed state vector, and with `spread` its mean and covariance.
    With `flips` it is whether each flip is accepted. Flips are decided in turn with the path
    integrated out, each given those accepted so far, which makes one sweep of Gibbs sampling.
    """

    def step(later: Moments, node: tuple[_Filtered, Flips | None]) -> tuple:
        ((mean, variance), transition, gain, precision, surprise), flip = node
        found: Any = mean + _dot(variance, later.first)
        if spread:
            found = Moments(found, variance - _dot(variance, later.second, variance))
        left, ahead = _left(gain), _on_both_axes(transition)
        pull = _dot(precision, surprise) - _dot(_transposed(gain), later.first)
        slope = later.first + _dot(_SEEN, pull)
        curvature = _dot(_transposed(left), later.second, left)
        curvature += jnp.pad(precision, ((0, 2), (0, 2), (0, 0)))
        if flip is not None:  # a change of rank 2 in the covariance of all the fixes
            bent = _dot(later.second, gain)
            firmness = precision + _dot(_transposed(gain), bent)
            ratio, cross = _ONE + flip.variance * firmness, _dot(_SEEN, firmness) - bent
            change = flip.variance * _inverse(ratio)
            gained = _dot(_transposed(pull), change, pull)[0, 0] - jnp.log(_determinant(ratio))
            found = gained / 2 > flip.threshold
            moved = _dot(cross, jnp.where(found, change, 0.0))
            slope, curvature = (
                slope - _dot(moved, pull),
                curvature - _dot(moved, _transposed(cross)),
            )
        if spread or flip is not None:
            return Moments(
                _dot(_transposed(ahead), slope), _dot(_transposed(ahead), curvature, ahead)
            ), found
        return Moments(_dot(_transposed(ahead), slope), later.second), found

    return lax.scan(step, after, (_filter(before, nodes)[1], flips), reverse=True)
