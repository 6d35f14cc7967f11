"""The interface of a group simulator, and functions that run many independent copies at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

type Groups = Any
"""A state whose every array has one more axis, the last, which runs over independent groups."""
_RUNAWAY = 1000  # a summary this many widths of the span away has diverged


@dataclass(frozen=True, eq=False)
class Simulator:
    """How one group moves, as JAX functions. Its state is an array, or any pytree of arrays.

    Attributes:
        start: from a random key to a first state.
        step: from a key and a state to the next state.
        summary: from a state to the one number that is observed.
        lift: from a state and a value to a similar state whose summary is at or near that value.
        span: the least and greatest values to lift to. They should enclose the observations.
        burn_in: steps after which a group has forgotten its start. It may depend on parameters.
        symmetric: whether the summary's sign is arbitrary, so that its density is even.
        forecast: for `density="direct"`, from a state to the mean and standard deviation of the
            normal that its summary was drawn from. Only the mean may differ between states.
    """

    start: Callable[[Array], Any]
    step: Callable[[Array, Any], Any]
    summary: Callable[[Any], Array]
    lift: Callable[[Any, Array], Any]
    span: tuple[float, float]
    burn_in: Any = 200
    symmetric: bool = False
    forecast: Callable[[Any], tuple[Array, Array]] | None = None


def each(function: Callable) -> Callable:
    """Vectorise a function over groups. Their axis goes last, which suits SIMD instructions."""
    return jax.vmap(function, in_axes=-1, out_axes=-1)


def _advance(simulator: Simulator, key: Array, groups: Groups) -> Groups:
    count = jax.tree.leaves(groups)[0].shape[-1]
    return each(simulator.step)(jax.random.split(key, count), groups)


def bounded(simulator: Simulator, summaries: Array) -> Array:
    """Whether none of the groups has diverged."""
    low, high = simulator.span
    return (abs(summaries - low) < _RUNAWAY * (high - low)).all()


def settle(simulator: Simulator, key: Array, count: int) -> tuple[Groups, Array]:
    """Burn in `count` groups. Returns them and whether they are `bounded`; it stops if not."""

    def holds(groups: Groups) -> Array:
        return bounded(simulator, each(simulator.summary)(groups))

    def step(now: tuple[Array, Groups]) -> tuple[Array, Groups]:
        return now[0] + 1, _advance(simulator, jax.random.fold_in(later, now[0]), now[1])

    first, later = jax.random.split(key)
    start = jnp.zeros((), int), each(simulator.start)(jax.random.split(first, count))
    _, groups = jax.lax.while_loop(
        lambda now: (now[0] < simulator.burn_in) & holds(now[1]), step, start
    )
    return groups, holds(groups)


def run(
    simulator: Simulator, key: Array, groups: Groups, steps: int, read: Callable | None = None
) -> tuple[Groups, Any]:
    """The last states, and the (step, group) summaries after each step, or what `read` gives."""

    def step(groups: Groups, key: Array) -> tuple[Groups, Any]:
        groups = _advance(simulator, key, groups)
        return groups, each(read or simulator.summary)(groups)

    return jax.lax.scan(step, groups, jax.random.split(key, steps))
