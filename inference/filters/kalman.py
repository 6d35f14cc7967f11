"""The Kalman filters inside the forward filter: one for each state and each age up to `memory`.

The last filter never restarts within a burst. It is exact for the burst's first run, and it
approximates every run that is old enough for its starting conditions not to matter.

The forward pass calls `begin` once, `block` before each block of rows, and `row` at each row.
Throughout, `kalman_states` are the filters' `KalmanState`s: their means and covariances.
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
    """The Kalman filters' inputs at each row: the process, the step's duration and its move."""

    process: Process
    minutes: Float[Array, "row"]
    move: Float[Array, "row 2"]
    afresh: Array  # whether the filters restart: at a burst's first fix and the row after it


class Runs(NamedTuple):
    """The forward filter's log weights at a row. Its cells are one row ahead of the filters."""

    leaving: Float[Array, "old cell"]
    goes_to: Float[Array, "new old"]
    predicted: Float[Array, "state cell"]


@dataclass(frozen=True, eq=False)
class Filters:
    """The interface of the Kalman filters. This base class has none, for memoryless emissions."""

    states: int

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        """The initial Kalman states, and the `Steps` of each block."""
        return None, None

    def block(self, kalman_states: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        """New Kalman states, the results that need no loop over rows, and the inputs to `row`."""
        rows = len(opens)
        return (
            kalman_states,
            (jnp.zeros((rows, self.states, 1)), jnp.zeros((rows, 2, self.states, 1))),
            (),
        )

    def row(
        self, kalman_states: Any, scores: Array, runs: Runs, inputs: Any
    ) -> tuple[Any, Array, Any]:
        """New Kalman states, `scores` plus this row's (state, age) log densities, and `Found`."""
        return kalman_states, scores, None


@dataclass(frozen=True, eq=False)
class ParallelFilters(Filters):
    """Kalman filters for runs that are independent of earlier runs: all rows are done at once.

    The loop is then over ages. A block's steps extend past it on either side, by the greatest age
    that has a filter of its own.
    """

    memory: int

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        margin = max(self.memory - 2, 0)
        return _begin(hidden, rows[:, :1] + np.arange(-margin, rows.shape[1] + margin), 1)

    def block(self, kalman_states: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        rows = len(opens)
        margin = (len(steps.minutes) - rows) // 2
        varying, motion = _packed(steps)

        def later(kalman_state: KalmanState, row: list[Array]) -> tuple:
            now, move, afresh = motion(row[0][..., None]), *row[1:]
            kalman_state = jax.tree.map(
                lambda a, b: jnp.where(afresh, a, b), start(now), kalman_state
            )
            kalman_state, *found = kalman_state.update(now, move)
            return kalman_state, found

        def older(
            kalman_states: KalmanState, age: Array
        ) -> tuple:  # ages the runs begun at each row
            now, move = (_along(x, age, rows + margin) for x in (varying, steps.move.T))
            kalman_states, *found = kalman_states.update(motion(now), move)
            return kalman_states, [_along(x, margin - age, rows) for x in found]

        inputs = jnp.moveaxis(varying, -1, 0), steps.move, steps.afresh
        found: list[Array]
        kalman_states, found = lax.scan(
            later, kalman_states, [x[margin : margin + rows] for x in inputs]
        )
        if self.memory > 1:
            born, ages = start(motion(varying[..., : rows + margin])), jnp.arange(self.memory - 1)
            young = lax.scan(jax.checkpoint(older, prevent_cse=False), born, ages)[1]
            found = jax.tree.map(
                lambda x, y: jnp.concatenate([x.swapaxes(0, -1), y], -1), young, found
            )
        return kalman_states, (jnp.where(opens[:, None, None], 0.0, found[0]), found[1]), ()


@dataclass(frozen=True, eq=False)
class SequentialFilters(Filters):
    """Kalman filters for runs that inherit from earlier runs, so the rows are done in order.

    A new run starts from a merge of the earlier runs' Kalman states, by their filtered weights.

    Attributes:
        merges: whether the last filter is merged, by weight, with the one that reaches its age.
            Otherwise a slow state's last filter treats a journey as a string of wild fixes, and
            loses the animal's position.
        redraws: whether a new run inherits only the position, with a stationary velocity.
        smoothing: if true, the gradient treats the weights of every merge as constants.
    """

    memory: int
    merges: bool
    redraws: bool
    smoothing: Array | bool

    def begin(self, hidden: Hidden, rows: Int[Array, "block row"]) -> tuple[Any, Steps | None]:
        return _begin(hidden, rows, self.memory)

    def block(self, kalman_states: Any, steps: Any, opens: Array) -> tuple[Any, Found, Any]:
        shape, motion = (len(opens), self.states), steps.process.motion(steps.minutes)
        motion = jax.tree.map(lambda x: jnp.broadcast_to(x.T, shape)[..., None], motion)
        nothing = super().block(kalman_states, steps, opens)[1]
        return kalman_states, nothing, (motion, steps.move, steps.afresh, opens)

    def row(
        self, kalman_states: Any, scores: Array, runs: Runs, inputs: Any
    ) -> tuple[Any, Array, Any]:
        # With merging there are so many intermediate arrays that recomputing them for the gradient
        # is cheaper than storing them.
        advance = jax.checkpoint(self._advance, prevent_cse=False) if self.merges else self._advance
        kalman_states, found = advance(kalman_states, runs, inputs)
        return kalman_states, scores + found[0], found

    def _advance(self, kalman_states: Any, runs: Runs, inputs: Any) -> tuple[KalmanState, Found]:
        motion, move, afresh, opens = inputs
        merged = jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), kalman_states)
        merged = merged.merge(self._weights(runs))
        born = jax.tree.map(lambda x: x[..., : self.states, None], merged)
        born = born.redrawn(motion) if self.redraws else born

        def aged(old: Array, born: Array, merged: Array, first: Array) -> Array:
            last = merged[..., self.states :, None] if self.merges else old[..., -1:]
            parts = born, old[..., :-2], last
            return jnp.where(afresh, first, jnp.concatenate(parts, axis=-1))

        kalman_states = jax.tree.map(aged, kalman_states, born, merged, start(motion))
        kalman_states = lax.optimization_barrier(
            kalman_states
        )  # or XLA shifts them again for each use
        kalman_states, scores, quantiles = kalman_states.update(motion, move)
        return kalman_states, (jnp.where(opens, 0.0, scores), quantiles)

    def _weights(self, runs: Runs) -> Float[Array, "merged filter"]:
        """Each filter's mixture weight in each state's new run and, with `merges`, last filter."""
        ways, memory = runs.leaving + runs.goes_to[..., None], self.memory
        ways = jnp.where(self.smoothing, lax.stop_gradient(ways), ways)
        weights = jax.nn.softmax(ways.reshape(self.states, -1)).reshape(ways.shape)
        weights = jnp.dstack([weights[..., 1:memory], weights[..., memory:].sum(axis=-1)])
        if self.merges:
            held = jnp.maximum(runs.predicted, NEVER)
            odds = held[:, memory - 1] - log_sum(held[:, memory:])
            joining = jax.nn.sigmoid(jnp.where(self.smoothing, lax.stop_gradient(odds), odds))
            shares = (
                jnp.outer(joining, np.eye(memory)[-2] - np.eye(memory)[-1]) + np.eye(memory)[-1]
            )
            weights = jnp.vstack([weights, np.eye(self.states)[..., None] * shares])
        return weights.reshape(len(weights), -1)


def merges(hidden: Hidden) -> bool:
    """Whether the oldest Kalman filters must be merged, because they forget their start slowly.

    That is so when the state carries across switches and fixes can be wild, have error ellipses or
    be missing.
    """
    if not (hidden.recursive and hidden.carries):
        return False
    part = hidden.recursive.site.emission
    return any(x is not None for x in (part.wild_share, part.ellipses, part.observed))


def filters_for(hidden: Hidden, memory: int, smoothing: Array | bool) -> Filters:
    """The Kalman filters that this model's emission needs, with `memory` ages for each state."""
    states = hidden.chain.states
    if not hidden.recursive:
        return Filters(states)
    if hidden.carries and memory > 1:
        redraws = hidden.recursive.site.emission.velocity == "redraw"
        return SequentialFilters(states, memory, merges(hidden), redraws, smoothing)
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
    """The motion's row-varying arrays stacked as one, and a function that unpacks a slice."""
    leaves, layout = jax.tree.flatten(steps.process.motion(steps.minutes))

    def motion(varying: Array) -> Motion:
        rest = iter(varying)
        return jax.tree.unflatten(layout, [x if x.shape[1] == 1 else next(rest) for x in leaves])

    return jnp.stack([x for x in leaves if x.shape[1] > 1]), motion


def _along(x: Array, first: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(x, first, count, axis=-1, allow_negative_indices=False)
