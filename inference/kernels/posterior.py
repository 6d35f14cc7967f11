"""The conditional posterior of the state sequence, which every kernel must leave invariant."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.hidden import Hidden
from movezoo.models.parts.past.lags import history_numbers

IMPOSSIBLE = -1e9
"""A floor on a row's log density, small enough in size that sums over rows keep their precision.

The truncated filter can draw an impossible sequence, such as one with a bout just under the
shortest allowed. With this floor, it can still be compared with others.
"""


class Posterior:
    """The states' posterior given the data and the parameters. It is built inside compiled code.

    Attributes:
        clock: the timing of the rows.
        states: the number of states.
        carries: whether a switch changes the density of later runs.
    """

    def __init__(self, hidden: Hidden, cutoffs: Cutoffs) -> None:
        hidden = hidden.by_mode()
        self.hidden, self.cutoffs = hidden, cutoffs
        self.clock, self.states = hidden.chain.clock, hidden.chain.states
        self.carries = hidden.carries

        # Whatever does not depend on the sequence is tabulated once, for all of a step's moves.
        law, rows = hidden.chain.law(), jnp.arange(len(self.clock.step))
        first, destination = law.first_hazard(rows), law.destination(rows)
        self.law = law._replace(
            first_hazard=lambda t: first[t], destination=lambda t: destination[t]
        )
        if not hidden.chain.ages:
            hazard = law.hazard(rows, rows[:, None])
            self.law = self.law._replace(hazard=lambda t, _: hazard[t])
        self.scores = hidden.scores()

    def terms(self, states: Int[Array, "row"]) -> Float[Array, "row"]:
        """The log density of each row's state and observation, given the rows before it."""
        columns = states
        if lags := self.hidden.state_lags:
            columns = history_numbers(states, self.clock, self.states, lags)
        terms = self.law.terms(states, self.clock) + self.scores[jnp.arange(len(states)), columns]
        if self.hidden.recursive:
            site, value = self.hidden.recursive
            terms += site.follow(states, site.emission.moves(value, site.clock)).log_density
        return jnp.maximum(terms, IMPOSSIBLE)

    def draw(self, key: Array) -> Int[Array, "row"]:
        """A sequence from the filter. It is exact unless the emission `carries`."""
        return filter_for(self.hidden, self.cutoffs).sample(key, 1).states[0].astype(int)
