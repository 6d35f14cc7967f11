"""The Kalman filters in the cells: one for each state and each age up to the memory.

The last filter never restarts within a burst. It is exact for the burst's first run, and it serves
every run old enough to have forgotten how it began.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from movezoo.models.parts.integrated_ou import Belief, IntegratedOU, Motion


def advance(
    part: IntegratedOU,
    beliefs: Belief,
    ways: Float[Array, "new old cell"],
    motion: Motion,
    move: Float[Array, "2"],
    anchored: Array,
    opens: Array,
) -> tuple[Belief, Float[Array, "state age"], Float[Array, "2 state age"]]:
    """Take (state, age) beliefs through a row, and return its log densities and quantiles.

    `ways` holds the log weights of the runs that lead to each new run. `opens` marks a burst's
    first fix, and `anchored` the row after it.
    """
    start, memory = part.start(motion), beliefs.pp.shape[1]
    born = _hand_over(part, beliefs, ways) if part.carries and memory > 1 else start

    def aged(old: Array, new: Array, start: Array) -> Array:
        shifted = jnp.hstack([new, old[:, :-2], old[:, -1:]]) if memory > 1 else old
        return jnp.where(anchored | opens, start, shifted)

    beliefs = jax.tree.map(aged, beliefs, born, start)
    beliefs = jax.lax.optimization_barrier(beliefs)  # or XLA shifts them again for each use
    beliefs, scores, quantiles = part.update(beliefs, motion, move)
    return beliefs, jnp.where(opens, 0.0, scores), quantiles


def _hand_over(part: IntegratedOU, beliefs: Belief, ways: Array) -> Belief:
    """Each new run's belief, merged from its predecessors', whose cells are already a row older."""
    states, memory = beliefs.pp.shape
    weights = jax.nn.softmax(ways.reshape(states, -1)).reshape(ways.shape)
    weights = jnp.dstack([weights[..., 1:memory], weights[..., memory:].sum(axis=-1)])
    born = part.merge(jax.tree.map(jnp.ravel, beliefs), weights.reshape(states, -1))
    return jax.tree.map(lambda x: x[:, None], born)
