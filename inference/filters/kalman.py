"""The Kalman filters inside the forward filter: one for each state and each age up to `memory`.

The last filter of a state serves all its older runs. Each run that reaches that age is merged into
it by moments, in proportion to their weights, so a short memory loses little. Kalman states, which
are the filters' means and covariances, end in the axes (state, age, lane).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.hidden import Hidden
from movezoo.models.parts.emissions.integrated_ou import Process
from movezoo.models.parts.emissions.kalman import KalmanState, Motion, start
from movezoo.models.parts.emissions.switching import Switching


class Step(NamedTuple):
    """The Kalman filters' inputs at a row, or with leading axes at many rows."""

    process: Process  # of (state, 1, lane) arrays, whose steps have length 1 if they do not vary
    minutes: Float[Array, "1 1 lane"]
    move: Float[Array, "2 lane"]
    afresh: Array  # whether the filters restart: at a burst's first row, and after an anchor

    def with_motion(self) -> tuple[Motion, Array, Array]:
        """A block's inputs to `advance`."""
        motion = self.process.motion(self.minutes)
        shape = jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves((motion, self.minutes))))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, shape), motion), self.move, self.afresh


class Sources(NamedTuple):
    """The mixture weights with which the Kalman states of one row make those of the next."""

    born: Float[Array, "new old age lane"]  # of the runs that end, in each state's new run
    joining: Float[Array, "state lane"]  # of the run that reaches the last filter, in that filter


def restarts(site: Switching, opens: Array) -> Array:
    """(row,) where the Kalman filters start afresh."""
    return opens | jnp.roll(opens, 1) if site.emission.anchored else opens


def steps(hidden: Hidden, blocks: Callable[[Array], Array]) -> Step:
    """The inputs at every row. `blocks` turns a (row, ...) array into (block, step, ..., lane)."""
    assert hidden.recursive
    (site, value), (step, opens) = hidden.recursive, hidden.chain.clock
    minutes, afresh = blocks(step)[:, :, None, None], blocks(restarts(site, opens))

    def laid(x: Array) -> Array:
        steady = x.shape[1] == 1
        x = jnp.broadcast_to(x, (len(minutes), 1, *x.shape)) if steady else blocks(x.T)
        return x[..., None, :]

    process = jax.tree.map(laid, site.emission.process(hidden.chain.states))
    return Step(process, minutes, blocks(site.emission.moves(value, site.clock)), afresh)


def blank(steps: Step, memory: int) -> KalmanState:
    """Kalman states of the right shape for the first row, which replaces them."""
    shape = jax.tree.leaves(steps.process)[0].shape[2], memory, steps.afresh.shape[-1]

    def made() -> KalmanState:
        ones = jnp.ones(shape)
        return start(jax.tree.map(lambda _: ones, steps.process).motion(ones))

    return jax.tree.map(lambda x: jnp.ones(x.shape), jax.eval_shape(made))


def advance(
    old: Any, inputs: tuple[Motion, Array, Array], sources: Sources | None, velocity: str
) -> tuple[KalmanState, Array, Array]:
    """Age the filters by a row and update them. With no `sources` there is only one run.

    Returns the new Kalman states, their log densities, and their predictive CDFs on each axis.
    """
    motion, move, afresh = inputs
    first = start(motion)
    if sources:
        born = first
        if velocity != "reset":
            every = jax.tree.map(lambda x: x.reshape(*x.shape[:-3], 1, 1, -1, x.shape[-1]), old)
            born = every.merge(lax.collapse(sources.born, 1, 3)[:, None])
            born = born.redrawn(motion) if velocity == "redraw" else born
        shares = jnp.stack([sources.joining, 1 - sources.joining], axis=1)[:, None]
        last = jax.tree.map(lambda x: x[..., None, -2:, :], old).merge(shares)

        def aged(born: Array, old: Array, last: Array) -> Array:
            return jnp.concatenate([born, old[..., :-2, :], last], axis=-2)

        old = jax.tree.map(aged, born, old, last)
    now = jax.tree.map(lambda a, b: jnp.where(afresh, a, b), first, old)
    # The barrier stops XLA from shifting the states again for each use.
    return lax.optimization_barrier(now).update(motion, move)
