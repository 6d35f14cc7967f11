"""What the filter says about the states: forecasts, the best sequence, and draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.inference.filters import counted, hmm
from movezoo.inference.filters.cells import Cutoffs, by_cell
from movezoo.inference.filters.log_sums import log_sum
from movezoo.inference.filters.semi_markov import BLOCK, Seen, forward
from movezoo.inference.sum_out import Hidden


class Forecasts(NamedTuple):
    """Each row's observation, judged by the rows before it."""

    log_density: Float[Array, "row"]
    states: Float[Array, "row state"]
    quantiles: Float[Array, "row part"] | None  # uniform if the model is right


def _density(_: Array, seen: Seen) -> Array:
    return jnp.diff(log_sum(seen.filtered.reshape(BLOCK, -1)), prepend=0.0)


def _forecast(first: Array, seen: Seen) -> tuple[Array, Array, Array]:
    weights = jax.nn.softmax(seen.predicted.reshape(BLOCK, -1)).reshape(seen.predicted.shape)
    quantiles = (weights[:, None] * by_cell(seen.quantiles, weights.shape[-1])).sum(axis=(2, 3))
    return _density(first, seen), weights.sum(axis=-1), quantiles


def one_step_terms(hidden: Hidden, cutoffs: Cutoffs) -> Float[Array, "row"]:
    """The log density of each row given those before it. They sum to the log likelihood."""
    if hmm.applies(hidden):
        return hmm.one_step_terms(hidden)
    return forward(hidden, cutoffs, watch=_density)[1][: len(hidden.chain.clock.step)]


def _forecasts(hidden: Hidden, terms: Array, predicted: Array, moving: Array) -> Forecasts:
    parts = []
    for site, value in hidden.streams.values():
        if site.remembers:
            parts.append(moving)
        elif (each := site.quantiles(value)) is not None:
            parts.append((predicted[..., None] * each).sum(axis=1))
    return Forecasts(terms, predicted, jnp.hstack(parts) if parts else None)


def sequences(
    hidden: Hidden, cutoffs: Cutoffs, key: Array, draws: int, best: Array | bool = False
) -> tuple[Int[Array, "draw row"], Float[Array, "row state age"]]:
    """Draw state sequences from the filter or, with `best`, repeat the most probable one.

    Also returns the scores that the filter gave to the emission with memory.
    """
    return with_forecasts(hidden, cutoffs, key, draws, best)[:2]


def with_forecasts(
    hidden: Hidden, cutoffs: Cutoffs, key: Array, draws: int, best: Array | bool = False
) -> tuple[Array, Array, Forecasts]:
    """`sequences`, and the forecasts of the same pass, which mean nothing with `best`.

    On the way forward each draw chooses where every cell's weight came from; the way back follows
    those choices.
    """
    if hmm.applies(hidden):
        return _without_memory(hidden, key, draws, best)
    if best is False and counted.applies(hidden):
        drawn_states, terms, predicted = counted.sample(hidden, key, draws)
        forecasts = _forecasts(hidden, terms, predicted, jnp.zeros(0))
        return drawn_states, jnp.zeros((*predicted.shape, 1)), forecasts
    best = jnp.asarray(best)

    def choose(key: Array, log_weights: Array) -> Array:
        """(row, draw, ...) indices into the last axis."""
        below = jnp.cumsum(jax.nn.softmax(log_weights), axis=-1)[:, None, ..., :-1]
        uniform = jax.random.uniform(key, (len(below), draws, *log_weights.shape[1:-1], 1))
        return (below <= uniform).sum(axis=-1, dtype=jnp.int32).astype(jnp.int16)

    def drawn(first: Array, seen: Seen) -> tuple:
        keys = jax.random.split(jax.random.fold_in(key, first), 3)
        choices = list(map(choose, keys, (seen.arriving, seen.leaving, seen.merging)))
        return choices, _forecast(first, seen)

    def likeliest(first: Array, seen: Seen) -> tuple:
        tops = (x.argmax(axis=-1)[:, None] for x in (seen.arriving, seen.leaving, seen.merging))
        none = jax.tree.map(jnp.zeros_like, jax.eval_shape(_forecast, first, seen))
        return [top.astype(jnp.int16).repeat(draws, axis=1) for top in tops], none

    def watch(first: Array, seen: Seen) -> tuple:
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
    forecasts = _forecasts(hidden, *(x[: len(opens)] for x in forecast))
    return states[: len(opens)].T, scores[: len(opens)], forecasts


def _without_memory(
    hidden: Hidden, key: Array, draws: int, best: Array | bool
) -> tuple[Array, Array, Forecasts]:
    @jax.jit  # so that it is traced once
    def drawn() -> tuple[Array, Forecasts]:
        states, terms, predicted = hmm.sample(hidden, key, draws)
        return states, _forecasts(hidden, terms, predicted, jnp.zeros(0))

    def likeliest() -> tuple[Array, Forecasts]:
        none = jax.tree.map(jnp.zeros_like, drawn.eval_shape()[1])
        return jnp.tile(hmm.likeliest(hidden), (draws, 1)), none

    states, forecasts = drawn() if best is False else lax.cond(best, likeliest, drawn)
    return states, jnp.zeros((*forecasts.states.shape, 1)), forecasts
