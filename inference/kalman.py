"""The Kalman filters in the cells: one for each state and each age up to the memory.

The last filter never restarts within a burst. It is exact for the burst's first run, and it serves
every run old enough to have forgotten how it began.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from movezoo.models.parts.integrated_ou import Belief, IntegratedOU, Motion

type Found = tuple[Array, Array]
"""Log densities (..., state, age) and quantiles (..., axis, state, age)."""


class Steps(NamedTuple):
    minutes: Float[Array, "row"]
    move: Float[Array, "row 2"]
    afresh: Array  # at a burst's first fix and the row after it


def by_row(part: IntegratedOU, steps: Steps) -> tuple[Motion, Array, Array]:
    """What `advance` needs, with the row as its first axis."""
    motion = jax.tree.map(lambda x: x.T[..., None], part.motion(steps.minutes))
    return motion, steps.move, steps.afresh


def across(
    part: IntegratedOU, oldest: Belief, steps: Steps, opens: Array, memory: int
) -> tuple[Belief, Found]:
    """Score a block's rows at every age, where a new run owes nothing to those before it.

    The loop is then over ages, and all rows go at once. `steps` reaches past the block on either
    side, by the greatest age that has a filter of its own.
    """
    rows = len(opens)
    margin = (len(steps.minutes) - rows) // 2
    motion = part.motion(steps.minutes)
    varying, steady = jnp.stack(motion[:5]), [x[:, :1] for x in motion[5:]]

    def later(belief: Belief, row: list[Array]) -> tuple:
        now, move, afresh = Motion(*row[0][..., None], *steady), *row[1:]
        belief = jax.tree.map(lambda a, b: jnp.where(afresh, a, b), part.start(now), belief)
        belief, *found = part.update(belief, now, move)
        return belief, found

    def older(beliefs: Belief, age: Array) -> tuple:  # of the runs that begin at each row
        now, move = (_along(x, age, rows + margin) for x in (varying, steps.move.T))
        beliefs, *found = part.update(beliefs, Motion(*now, *steady), move)
        return beliefs, [_along(x, margin - age, rows) for x in found]

    inputs = jnp.moveaxis(varying, -1, 0), steps.move, steps.afresh
    found: list[Array]
    oldest, found = lax.scan(later, oldest, [x[margin : margin + rows] for x in inputs])
    if memory > 1:
        born = part.start(jax.tree.map(lambda x: x[:, : rows + margin], motion))
        young = lax.scan(jax.checkpoint(older, prevent_cse=False), born, jnp.arange(memory - 1))[1]
        found = jax.tree.map(lambda x, y: jnp.concatenate([x.swapaxes(0, -1), y], -1), young, found)
    return oldest, (jnp.where(opens[:, None, None], 0.0, found[0]), found[1])


def _along(x: Array, first: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(x, first, count, axis=-1, allow_negative_indices=False)


def advance(
    part: IntegratedOU,
    beliefs: Belief,
    ways: Float[Array, "new old cell"],
    row: tuple[Motion, Array, Array],
    opens: Array,
) -> tuple[Belief, Found]:
    """Take (state, age) beliefs through one row, where a new run carries on from those before it.

    `ways` holds the log weights of the runs that lead to each new run.
    """
    motion, move, afresh = row

    def aged(old: Array, new: Array, start: Array) -> Array:
        return jnp.where(afresh, start, jnp.hstack([new, old[:, :-2], old[:, -1:]]))

    beliefs = jax.tree.map(aged, beliefs, _hand_over(part, beliefs, ways), part.start(motion))
    beliefs = lax.optimization_barrier(beliefs)  # or XLA shifts them again for each use
    beliefs, scores, quantiles = part.update(beliefs, motion, move)
    return beliefs, (jnp.where(opens, 0.0, scores), quantiles)


def _hand_over(part: IntegratedOU, beliefs: Belief, ways: Array) -> Belief:
    """Each new run's belief, merged from its predecessors', whose cells are already a row older."""
    states, memory = beliefs.pp.shape
    weights = jax.nn.softmax(ways.reshape(states, -1)).reshape(ways.shape)
    weights = jnp.dstack([weights[..., 1:memory], weights[..., memory:].sum(axis=-1)])
    born = part.merge(jax.tree.map(jnp.ravel, beliefs), weights.reshape(states, -1))
    return jax.tree.map(lambda x: x[:, None], born)
