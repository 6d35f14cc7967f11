"""The semi-Markov forward filter's likelihood, Viterbi path and backward sampling of states."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.forward import FilterStep, by_row, forward
from movezoo.inference.filters.interface import Forecasts, Sampled
from movezoo.inference.hidden import Hidden


@dataclass(frozen=True)
class SemiMarkovFilter:
    """A `Filter` for any chain and any emissions."""

    hidden: Hidden
    cutoffs: Cutoffs
    lanes: int = 1

    def log_likelihood(
        self,
        evidence: Array | float = 0.0,
        smoothing: Array | bool = False,
        counted: Array | bool = True,
    ) -> Array:
        terms = forward(self.hidden, self.cutoffs, self.lanes, evidence, smoothing=smoothing)[0]
        return jnp.where(counted, self._by_row(terms), 0.0).sum()

    def one_step_terms(self) -> Float[Array, "row"]:
        return self._by_row(forward(self.hidden, self.cutoffs, self.lanes)[0])

    def sample(self, key: Array, draws: int, viterbi: Array | bool = False) -> Sampled:
        """Sample each cell's predecessor during the forward pass, then trace those choices back."""
        best = None if viterbi is False else jnp.asarray(viterbi)

        def watch(first: Array, seen: FilterStep) -> tuple:
            choices = _choices(jax.random.fold_in(key, first), draws, best, seen)
            return seen.retired, choices, seen.scores, _forecast(seen)

        terms, found = forward(self.hidden, self.cutoffs, self.lanes, watch=watch, best=best)
        retired, choices, scores, (predicted, quantiles) = found
        opens = self.hidden.chain.clock.opens.reshape(self.lanes, -1).T
        opens = jnp.pad(opens, ((0, len(terms) - len(opens)), (0, 0)), constant_values=True)
        states = self._by_row(_traced_back(opens, retired, choices)).T
        quantiles = self._by_row(quantiles) if self.hidden.recursive else None
        forecasts = Forecasts(self._by_row(terms), self._by_row(predicted), quantiles)
        return Sampled(states, self._by_row(scores), forecasts)

    def _by_row(self, x: Array) -> Array:
        return by_row(x, len(self.hidden.chain.clock.step))


def _forecast(seen: FilterStep) -> tuple[Array, Array]:
    weights = jax.nn.softmax(seen.predicted, axis=(1, 2))
    return weights.sum(axis=2), (weights[:, None] * seen.quantiles).sum(axis=(2, 3))


def _choices(key: Array, draws: int, best: Array | None, seen: FilterStep) -> list[Array]:
    """The state that each new run follows, the cell that ended, and whether a merge inherited.

    Each is (step, draw, state, ..., lane). With `best` they are the most probable ones.
    """
    steps, *_, lanes = seen.arriving.shape
    uniform = jax.random.uniform(key, (steps, draws, 1, 3, lanes))
    weights = jax.nn.softmax(seen.arriving, axis=-2), seen.leaving, jax.nn.softmax(seen.merging, -2)

    def choose(weights: Array, uniform: Array) -> Array:
        if best is not None:
            weights = jnp.where(best, weights == weights.max(axis=-2, keepdims=True), weights)
        # Many small sums compile to slower code than one product with a triangle of ones.
        below = (np.tri(weights.shape[-2]) @ weights)[:, None]
        uniform = uniform if best is None else jnp.where(best, 0.0, uniform)
        uniform = uniform.reshape(steps, draws, *(1,) * (weights.ndim - 2), lanes)
        passed = below[..., :-1, :] <= uniform * below[..., -1:, :]
        return jnp.sum(passed, axis=-2, dtype=jnp.int16)

    return [choose(each, uniform[..., k, :]) for k, each in enumerate(weights)]


def _traced_back(opens: Array, retired: Array, choices: list[Array]) -> Array:
    """(step, draw, lane) the states, from the last step to the first."""

    def picked(table: Array, index: Array) -> Array:
        own = np.arange(table.shape[1])[:, None] == index[:, None]
        return jnp.where(own, table, 0).sum(axis=1, dtype=jnp.int16)

    def back(at: tuple[Array, Array], row: tuple) -> tuple:
        (state, cell), (opening, retired, (from_state, from_cell, inherited)) = at, row
        born = opening | (cell == 0)
        before = jnp.where(born, picked(from_state, state), state)
        cell = jnp.where(born, picked(from_cell, before), cell)
        side = cell - retired
        merge = jnp.where((side == 0) | (side == 1), 2 * before + side, -1)
        inherits = picked(lax.collapse(inherited, 1, 3), merge) == 1
        return (before, jnp.where(inherits, retired, cell - (side <= 0))), state.astype(jnp.int8)

    # The padding opens a burst, so any state will do at the very end.
    end = (jnp.zeros_like(choices[0][0, :, 0]),) * 2
    return lax.scan(back, end, (opens, retired.astype(jnp.int16), choices), reverse=True)[1]
