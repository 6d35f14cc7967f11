"""The Kalman filters in the cells: one for each state and each age up to the memory."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.integrated_ou import Belief, IntegratedOU, Motion


def windows(
    part: IntegratedOU, clock: Clock, moves: Array, rows: Int[Array, "row"], memory: int
) -> tuple[Float[Array, "row state age"], Float[Array, "row 2 state age"]]:
    """Log densities and quantiles of consecutive rows, when every run starts afresh.

    They do not depend on the chain, so all rows advance together, one age at a time. The oldest
    filter sees the last `memory` steps, and serves older runs too.
    """
    span = jnp.maximum(rows[0] + jnp.arange(1 - memory, len(rows)), 0)
    motion, move, afresh = part.motion(clock.step[span]), moves[span].T, clock.opens[span - 1]
    start = part.start(motion)

    def older(belief: Belief, _: None) -> tuple[Belief, tuple[Array, Array]]:
        belief, *seen = part.update(belief, motion, move)
        belief = jax.tree.map(lambda a, b: jnp.where(afresh, a, jnp.roll(b, 1, -1)), start, belief)
        return belief, (seen[0][..., memory - 1 :], seen[1][..., memory - 1 :])

    scores, quantiles = lax.scan(older, start, length=memory)[1]
    return scores.transpose(2, 1, 0), quantiles.transpose(3, 1, 2, 0)


def hand_over(
    part: IntegratedOU,
    beliefs: Belief,
    arriving: Float[Array, "new old cell"],
    motion: Motion,
    afresh: Array,
) -> Belief:
    """Age (state, age) beliefs by a row, and start each new run from the runs that lead to it.

    `arriving` holds the log weights of those runs, in cells that are already a row older. The last
    filter never restarts within a burst; it serves the first run and all old ones.
    """
    states, memory = beliefs.pp.shape
    weights = jax.nn.softmax(arriving.reshape(states, -1)).reshape(arriving.shape)
    weights = jnp.dstack([weights[..., 1:memory], weights[..., memory:].sum(axis=-1)])
    born = part.merge(jax.tree.map(jnp.ravel, beliefs), weights.reshape(states, -1))

    def aged(new: Array, old: Array, start: Array) -> Array:
        return jnp.where(afresh, start, jnp.hstack([new[:, None], old[:, :-2], old[:, -1:]]))

    return jax.tree.map(aged, born, beliefs, part.start(motion))
