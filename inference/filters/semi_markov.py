"""The semi-Markov forward filter's likelihood, Viterbi path and backward sampling of states."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.filters.cells import Cutoffs, by_cell
from movezoo.inference.filters.forward import BLOCK, FilterStep, forward
from movezoo.inference.filters.interface import Forecasts, Sampled
from movezoo.inference.filters.log_sums import log_sum
from movezoo.inference.sum_out import Hidden


@dataclass(frozen=True)
class SemiMarkovFilter:
    """A `Filter` for any chain and any emissions."""

    hidden: Hidden
    cutoffs: Cutoffs

    def log_likelihood(
        self,
        evidence: Array | float = 0.0,
        smoothing: Array | bool = False,
        run_in: Array | int = 0,
    ) -> Array:
        blocks = forward(self.hidden, self.cutoffs, evidence, smoothing=smoothing)[0]
        return jnp.where(BLOCK * jnp.arange(len(blocks)) < run_in, 0.0, blocks).sum()

    def one_step_terms(self) -> Float[Array, "row"]:
        rows = len(self.hidden.chain.clock.step)
        return forward(self.hidden, self.cutoffs, watch=_density)[1][:rows]

    def sample(self, key: Array, draws: int, viterbi: Array | bool = False) -> Sampled:
        return _sample(self.hidden, self.cutoffs, key, draws, viterbi)


def _density(_: Array, seen: FilterStep) -> Array:
    return jnp.diff(log_sum(seen.filtered.reshape(BLOCK, -1)), prepend=0.0)


def _forecast(first: Array, seen: FilterStep) -> tuple[Array, Array, Array]:
    weights = jax.nn.softmax(seen.predicted.reshape(BLOCK, -1)).reshape(seen.predicted.shape)
    quantiles = (weights[:, None] * by_cell(seen.quantiles, weights.shape[-1])).sum(axis=(2, 3))
    return _density(first, seen), weights.sum(axis=-1), quantiles


def _sample(
    hidden: Hidden, cutoffs: Cutoffs, key: Array, draws: int, best: Array | bool
) -> Sampled:
    """Sample each cell's predecessor during the forward pass, then trace those choices back.

    With `best`, the most probable predecessor is taken, which gives the Viterbi path.
    """
    best = jnp.asarray(best)

    def choose(key: Array, log_weights: Array) -> Array:
        """(row, draw, ...) indices into the last axis."""
        below = jnp.cumsum(jax.nn.softmax(log_weights), axis=-1)[:, None, ..., :-1]
        uniform = jax.random.uniform(key, (len(below), draws, *log_weights.shape[1:-1], 1))
        return (below <= uniform).sum(axis=-1, dtype=jnp.int32).astype(jnp.int16)

    def drawn(first: Array, seen: FilterStep) -> tuple:
        keys = jax.random.split(jax.random.fold_in(key, first), 3)
        choices = list(map(choose, keys, (seen.arriving, seen.leaving, seen.merging)))
        return choices, _forecast(first, seen)

    def likeliest(first: Array, seen: FilterStep) -> tuple:
        tops = (x.argmax(axis=-1)[:, None] for x in (seen.arriving, seen.leaving, seen.merging))
        none = jax.tree.map(jnp.zeros_like, jax.eval_shape(_forecast, first, seen))
        return [top.astype(jnp.int16).repeat(draws, axis=1) for top in tops], none

    def watch(first: Array, seen: FilterStep) -> tuple:
        choices, forecast = lax.cond(best, likeliest, drawn, first, seen)
        return seen.retired, choices, seen.scores, forecast

    _, (retired, choices, scores, forecast) = forward(hidden, cutoffs, watch=watch, best=best)
    opens, each = hidden.chain.clock.opens, jnp.arange(draws)
    padded = jnp.pad(opens, (0, len(retired) - len(opens)), constant_values=True)

    def back(at: tuple[Array, Array], row: tuple) -> tuple:
        (state, cell), (opening, retired, (from_state, from_cell, inherited)) = at, row
        born = opening | (cell == 0)
        before = jnp.where(born, from_state[each, state], state)
        cell = jnp.where(born, from_cell[each, before], cell)
        side = cell - retired
        inherits = ((side == 0) | (side == 1)) & (inherited[each, before, side.clip(0, 1)] == 1)
        cell = jnp.where(inherits, retired, cell - (side <= 0))
        return (before, cell), state.astype(jnp.int8)

    # The padding opens a burst, so any state will do at the very end.
    end = (jnp.zeros(draws, jnp.int32),) * 2
    states: Array = lax.scan(back, end, (padded, retired, choices), reverse=True)[1]
    forecasts = Forecasts.of(hidden, *(x[: len(opens)] for x in forecast))
    return Sampled(states[: len(opens)].T, scores[: len(opens)], forecasts)
