"""Fast forward filtering backward sampling for bouts whose lengths are counted in rows.

Gibbs sampling needs many exact draws. Every age has a cell and the hazards do not depend on the
row, so each row takes one shift and one product. Weights are rescaled rather than kept as
logarithms, and the backward pass samples a whole bout at a time.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.inference.filters.interface import Forecasts, Sampled
from movezoo.inference.filters.semi_markov import SemiMarkovFilter
from movezoo.inference.hidden import Hidden
from movezoo.models.parts.chains.base import safe_log
from movezoo.models.parts.chains.counted import CountedChain

_LEAST = -300.0
"""A floor on a state's log density relative to the row's best, which prevents underflow."""


class CountedFilter(SemiMarkovFilter):
    """A `Filter` for a `CountedChain`, with a faster way to sample."""

    def sample(self, key: Array, draws: int, viterbi: Array | bool = False) -> Sampled:
        if viterbi is not False:
            return super().sample(key, draws, viterbi)
        states, terms, predicted = _sample(self.hidden, key, draws)
        forecasts = Forecasts(terms, predicted)
        return Sampled(states, jnp.zeros((*predicted.shape, 1)), forecasts)


def _sample(hidden: Hidden, key: Array, draws: int) -> tuple[Int[Array, "draw row"], Array, Array]:
    """Sampled sequences, (row,) one-step log densities and (row, state) predicted probabilities."""
    chain, opens = hidden.chain, hidden.chain.clock.opens
    assert isinstance(chain, CountedChain)
    scores: Any = sum(site.scores(value) for site, value in hidden.streams.values())
    top = scores.max(axis=1)
    scores = (scores - top[:, None]).clip(_LEAST)
    leave, stay = chain.chances()
    chances = jnp.stack([leave, stay], axis=1)

    def row(weight: Float[Array, "state age"], inputs: tuple) -> tuple:
        seen, opens = inputs
        ended, held = jnp.matvec(chances, weight).T  # twice as quick as two sums
        born = jnp.where(opens, chain.opening, (ended[:, None] * chain.transition).sum(axis=0))
        kept = jnp.where(opens, 0.0, weight * stay)
        oldest = kept[:, -2] + kept[:, -1]
        predicted = born + jnp.where(opens, 0.0, held)
        weight = jnp.hstack([born[:, None], kept[:, :-2], oldest[:, None]])
        ratio = seen / (predicted * seen).sum()
        return weight * ratio[:, None], jnp.stack([ended, born, oldest * ratio, predicted])

    found: Array = lax.scan(row, jnp.zeros_like(leave), (jnp.exp(scores), opens))[1]
    ended, born, oldest, predicted = found.swapaxes(0, 1)
    filtered = predicted * jnp.exp(scores)
    terms = jnp.log(filtered.sum(axis=1))
    gains = jnp.cumsum(jnp.pad(scores - terms[:, None], ((1, 0), (0, 0))), axis=0)
    lasting = jnp.cumsum(jnp.pad(safe_log(stay[:, :-2]), ((0, 0), (1, 0))), axis=1)
    rows, ages = jnp.arange(len(opens)), jnp.arange(lasting.shape[1])
    opened = lax.cummax(jnp.where(opens, rows, 0))
    # The backward pass conditions on one of three events at the next row: a new bout began, the
    # burst ended, or a bout in the oldest cell continued.
    went_on = jnp.where(jnp.arange(stay.shape[1]) >= ages[-1], stay, 0.0)
    after = safe_log(jnp.stack([leave, jnp.ones_like(leave), went_on]))

    def one(uniform: Float[Array, "row 2"]) -> Array:
        def back(at: tuple) -> tuple:
            last, later, known, marks = at
            sources = jnp.where(known, filtered[last], chain.transition[:, later] * ended[last + 1])
            state = jnp.where(known == 2, later, _pick(sources, uniform[last, 0]))
            first = (last - ages).clip(0)
            cells = safe_log(born[first, state]) + gains[last + 1, state] - gains[first, state]
            cells = jnp.where(last - ages >= opened[last], cells + lasting[state], -jnp.inf)
            cells = jnp.append(cells, safe_log(oldest[last, state])) + after[known, state]
            age = _pick(jnp.exp(cells - cells.max()), uniform[last, 1])
            old = age == len(ages)
            first = jnp.where(old, last, last - age)
            return first - 1, state, jnp.where(old, 2, opens[first]), marks.at[last].set(state)

        start = rows[-1], rows[0], rows[0] + 1, jnp.full(len(rows), -1)
        marks = lax.while_loop(lambda at: at[0] >= 0, back, start)[3]
        return marks[lax.cummin(jnp.where(marks < 0, rows[-1], rows), reverse=True)]

    states: Array = lax.map(one, jax.random.uniform(key, (draws, len(rows), 2)))
    return states.astype(jnp.int8), top + terms, predicted


def _pick(weights: Array, uniform: Array) -> Array:
    below = jnp.cumsum(weights)
    return (below[:-1] <= uniform * below[-1]).sum()
