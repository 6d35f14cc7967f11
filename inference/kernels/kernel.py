"""The interface of an MCMC kernel on state sequences."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from movezoo.inference.kernels.posterior import Posterior

type Counts = dict[str, tuple[Any, Any]]
"""For each move by name, how many were accepted and how many tried."""


def _from_the_filter(key: Array, posterior: Posterior) -> Array:
    return posterior.draw(key)


class Kernel(NamedTuple):
    """A way to sample state sequences for `gibbs` and `mcem`: pure functions that JAX can compile.

    A sequence is a (row,) array of integers counted from 0. `posterior.terms(states)` gives each
    row's log density at the current parameters; `posterior.clock` and `posterior.states` give the
    timing of the rows and the number of states.

    Attributes:
        name: as the fit records it.
        step: (key, states, posterior) -> (states, {move: (accepted, tried)}). It must leave the
            posterior invariant.
        init: (key, posterior) -> states. By default, a draw from the filter.
    """

    name: str
    step: Callable[[Array, Array, Posterior], tuple[Array, Counts]]
    init: Callable[[Array, Posterior], Array] = _from_the_filter
