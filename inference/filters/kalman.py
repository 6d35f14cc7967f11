"""The Kalman filters in the cells: one for each state and each age up to the memory.

The last filter never restarts within a burst. It is exact for the burst's first run, and it serves
every run old enough to have forgotten how it began.

The forward pass calls `begin` once, `block` before each block of rows, and `row` at each row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.inference.filters.log_sums import log_sum
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chains.base import NEVER
from movezoo.models.parts.emissions.integrated_ou import Process
from movezoo.models.parts.emissions.kalman import KalmanState, Motion, start

type Found = tuple[Array, Array]
"""Log densities (..., state, age) and quantiles (..., axis, state, age)."""


class Steps(NamedTuple):
    process: Process
    minutes: Float[Array, "row"]
    move: Float[Array, "row 2"]
    afresh: Array  # at a burst's first fix and the row after it


class Runs(NamedTuple):
    """Log weights at a row, whose cells are already a row older than the filters."""

    leaving: Float[Array, "old cell"]
    goes_to: Float[Array, "new old"]
    predicted: Float[Array, "state cell"]


@dataclass(frozen=True, eq=False)
class Filters:
    """Those of a model whose emissions have no memory: none."""

    states: int

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        """The first beliefs, and each block's steps."""
        return None, None

    def block(self, beliefs: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        """New beliefs, what can be found for all the rows at once, and each row's inputs."""
        rows = len(opens)
        return (
            beliefs,
            (jnp.zeros((rows, self.states, 1)), jnp.zeros((rows, 2, self.states, 1))),
            (),
        )

    def row(self, beliefs: Any, scores: Array, runs: Runs, inputs: Any) -> tuple[Any, Array, Any]:
        """New beliefs, the (state, age) scores with what this row adds, and what it found."""
        return beliefs, scores, None


@dataclass(frozen=True, eq=False)
class ParallelFilters(Filters):
    """Where a new run owes nothing to those before it, the loop is over ages: all rows go at once.

    A block's steps reach past it on either side, by the greatest age with a filter of its own.
    """

    memory: int

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        margin = max(self.memory - 2, 0)
        return _begin(hidden, rows[:, :1] + np.arange(-margin, rows.shape[1] + margin), 1)

    def block(self, beliefs: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        rows = len(opens)
        margin = (len(steps.minutes) - rows) // 2
        varying, motion = _packed(steps)

        def later(belief: KalmanState, row: list[Array]) -> tuple:
            now, move, afresh = motion(row[0][..., None]), *row[1:]
            belief = jax.tree.map(lambda a, b: jnp.where(afresh, a, b), start(now), belief)
            belief, *found = belief.update(now, move)
            return belief, found

        def older(beliefs: KalmanState, age: Array) -> tuple:  # of the runs that begin at each row
            now, move = (_along(x, age, rows + margin) for x in (varying, steps.move.T))
            beliefs, *found = beliefs.update(motion(now), move)
            return beliefs, [_along(x, margin - age, rows) for x in found]

        inputs = jnp.moveaxis(varying, -1, 0), steps.move, steps.afresh
        found: list[Array]
        beliefs, found = lax.scan(later, beliefs, [x[margin : margin + rows] for x in inputs])
        if self.memory > 1:
            born, ages = start(motion(varying[..., : rows + margin])), jnp.arange(self.memory - 1)
            young = lax.scan(jax.checkpoint(older, prevent_cse=False), born, ages)[1]
            found = jax.tree.map(
                lambda x, y: jnp.concatenate([x.swapaxes(0, -1), y], -1), young, found
            )
        return beliefs, (jnp.where(opens[:, None, None], 0.0, found[0]), found[1]), ()


@dataclass(frozen=True, eq=False)
class SequentialFilters(Filters):
    """Where a new run carries on from those before it, each row must wait for their weights.

    Attributes:
        pools: whether the last filter takes in the one that reaches its age, by their weights. Left
            alone, a slow state's filter takes a journey for a string of bad fixes, and is lost.
        redraws: whether a new run takes only the position, and has a velocity in equilibrium.
        smoothing: if true, the gradient takes the weights of every merge as given.
    """

    memory: int
    pools: bool
    redraws: bool
    smoothing: Array | bool

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        return _begin(hidden, rows, self.memory)

    def block(self, beliefs: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        shape, motion = (len(opens), self.states), steps.process.motion(steps.minutes)
        motion = jax.tree.map(lambda x: jnp.broadcast_to(x.T, shape)[..., None], motion)
        nothing = super().block(beliefs, steps, opens)[1]
        return beliefs, nothing, (motion, steps.move, steps.afresh, opens)

    def row(self, beliefs: Any, scores: Array, runs: Runs, inputs: Any) -> tuple[Any, Array, Any]:
        # These beliefs have so many intermediate arrays that storing them costs more than the work.
        advance = jax.checkpoint(self._advance, prevent_cse=False) if self.pools else self._advance
        beliefs, found = advance(beliefs, runs, inputs)
        return beliefs, scores + found[0], found

    def _advance(self, beliefs: Any, runs: Runs, inputs: Any) -> tuple[KalmanState, Found]:
        motion, move, afresh, opens = inputs
        merged = jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), beliefs)
        merged = merged.merge(self._weights(runs))
        born = jax.tree.map(lambda x: x[..., : self.states, None], merged)
        born = born.redrawn(motion) if self.redraws else born

        def aged(old: Array, born: Array, merged: Array, first: Array) -> Array:
            last = merged[..., self.states :, None] if self.pools else old[..., -1:]
            parts = born, old[..., :-2], last
            return jnp.where(afresh, first, jnp.concatenate(parts, axis=-1))

        beliefs = jax.tree.map(aged, beliefs, born, merged, start(motion))
        beliefs = lax.optimization_barrier(beliefs)  # or XLA shifts them again for each use
        beliefs, scores, quantiles = beliefs.update(motion, move)
        return beliefs, (jnp.where(opens, 0.0, scores), quantiles)

    def _weights(self, runs: Runs) -> Float[Array, "merged filter"]:
        """Each filter's share in each state's new run and then, if they pool, in its last one."""
        ways, memory = runs.leaving + runs.goes_to[..., None], self.memory
        ways = jnp.where(self.smoothing, lax.stop_gradient(ways), ways)
        weights = jax.nn.softmax(ways.reshape(self.states, -1)).reshape(ways.shape)
        weights = jnp.dstack([weights[..., 1:memory], weights[..., memory:].sum(axis=-1)])
        if self.pools:
            held = jnp.maximum(runs.predicted, NEVER)
            odds = held[:, memory - 1] - log_sum(held[:, memory:])
            joining = jax.nn.sigmoid(jnp.where(self.smoothing, lax.stop_gradient(odds), odds))
            shares = (
                jnp.outer(joining, np.eye(memory)[-2] - np.eye(memory)[-1]) + np.eye(memory)[-1]
            )
            weights = jnp.vstack([weights, np.eye(self.states)[..., None] * shares])
        return weights.reshape(len(weights), -1)


def pools(hidden: Hidden) -> bool:
    """Whether the filters can discount or lack fixes, and so be slow to forget their start."""
    if not (hidden.recursive and hidden.carries):
        return False
    part = hidden.recursive.site.emission
    return any(x is not None for x in (part.wild_share, part.ellipses, part.observed))


def filters_for(hidden: Hidden, memory: int, smoothing: Array | bool) -> Filters:
    states = hidden.chain.states
    if not hidden.recursive:
        return Filters(states)
    if hidden.carries and memory > 1:
        redraws = hidden.recursive.site.emission.velocity == "redraw"
        return SequentialFilters(states, memory, pools(hidden), redraws, smoothing)
    return ParallelFilters(states, memory)


def _begin(hidden: Hidden, rows: Int[Array, "block row"], ages: int) -> tuple[KalmanState, Steps]:
    assert hidden.recursive
    (site, value), (step, opens) = hidden.recursive, hidden.chain.clock
    process, rows = site.emission.process(hidden.chain.states), rows.clip(0, len(step) - 1)

    def by_block(x: Array) -> Array:
        steady = x.shape[1] == 1
        return jnp.broadcast_to(x, (len(rows), *x.shape)) if steady else x[:, rows].swapaxes(0, 1)

    each = step, site.emission.moves(value, site.clock), opens | jnp.roll(opens, 1)
    first = jax.tree.map(lambda x: x[:, :1], process).motion(jnp.zeros(ages))
    steps = Steps(jax.tree.map(by_block, process), *(jnp.asarray(x)[rows] for x in each))
    return start(first), steps


def _packed(steps: Steps) -> tuple[Float[Array, "leaf state row"], Callable[[Array], Motion]]:
    """What varies by row in the motion, as one array, and the way back from a slice of that."""
    leaves, layout = jax.tree.flatten(steps.process.motion(steps.minutes))

    def motion(varying: Array) -> Motion:
        rest = iter(varying)
        return jax.tree.unflatten(layout, [x if x.shape[1] == 1 else next(rest) for x in leaves])

    return jnp.stack([x for x in leaves if x.shape[1] > 1]), motion


def _along(x: Array, first: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(x, first, count, axis=-1, allow_negative_indices=False)
