"""The forward filter, backward sampler and Viterbi algorithm for a plain hidden Markov model.

With a Markov chain and emissions that have no memory, one weight for each state is enough. The
weights are rescaled at each row rather than kept as logarithms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.inference.filters.interface import Forecasts, Sampled
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chains.base import NEVER, safe_log
from movezoo.models.parts.chains.markov import Memoryless

_LEAST = 1e-150
"""The probability given to an impossible transition, so that no row's weights all underflow."""


class _Rows(NamedTuple):
    """The per-row inputs of the forward filter."""

    chain: Memoryless
    scores: Float[Array, "row state"]
    top: Float[Array, "row"]
    seen: Float[Array, "row state"]  # the emission densities, divided by the row's largest
    opens: Array
    moves: Array  # whether a transition leads into the row

    @classmethod
    def of(cls, hidden: Hidden, evidence: Array | float = 0.0) -> Self:
        chain, (step, opens) = hidden.chain, hidden.chain.clock
        assert isinstance(chain, Memoryless)
        scores = jnp.broadcast_to(evidence, (len(step), chain.states))
        for site, value in hidden.streams.values():
            scores += jnp.maximum(site.scores(value), NEVER)
        top, moves = lax.stop_gradient(scores.max(axis=1)), ~opens & (jnp.roll(step, 1) > 0)
        return cls(chain, scores, top, jnp.exp(scores - top[:, None]), opens, moves)

    def through(self, run: Callable[..., Array]) -> Array:
        """Call `run(initial, matrices, seen, opens, moves)`, with one matrix if all are equal."""
        chain, rows = self.chain, jnp.arange(len(self.seen))

        def with_matrices(rows: Array) -> Array:
            matrices = jnp.eye(chain.states) + chain.change(rows)
            return run(jnp.atleast_2d(chain.initial()), matrices, self.seen, self.opens, self.moves)

        if not chain.steady:
            return with_matrices(rows)
        # Evenly spaced rows share one matrix. `jax.checkpoint` keeps that branch from allocating
        # the memory that the other needs for its gradient.
        apart, usual = chain.apart(rows), self.moves.argmax()
        even = jnp.all(~self.moves | (abs(apart - apart[usual]) <= 1e-9 * apart[usual]))
        uneven = jax.checkpoint(lambda: with_matrices(rows), prevent_cse=False)
        return lax.cond(even, lambda: with_matrices(usual[None]), uneven)

    def matrices(self) -> Float[Array, "row state state"]:
        """The transition matrix into each row. At a burst's start, the initial distribution."""
        eye, rows = jnp.eye(self.chain.states), jnp.arange(len(self.seen))
        within = eye + jnp.where(self.moves[:, None, None], self.chain.change(rows), 0.0)
        return jnp.where(self.opens[:, None, None], self.chain.initial()[..., None, :], within)


@dataclass(frozen=True)
class HMMFilter:
    """A `Filter` for a Markov chain whose emissions have no memory."""

    hidden: Hidden

    def log_likelihood(
        self,
        evidence: Array | float = 0.0,
        smoothing: Array | bool = False,
        run_in: Array | int = 0,
    ) -> Array:
        rows = _Rows.of(self.hidden, evidence)
        counted = (jnp.arange(len(rows.top)) >= run_in).astype(float)
        return counted @ rows.top + rows.through(lambda *inputs: _total(*inputs, counted))

    def one_step_terms(self) -> Float[Array, "row"]:
        rows = _Rows.of(self.hidden)
        return rows.top + jnp.log((rows.through(_predicted) * rows.seen).sum(axis=1))

    def sample(self, key: Array, draws: int, viterbi: Array | bool = False) -> Sampled:
        @jax.jit  # so that it is traced once
        def drawn() -> tuple[Array, Forecasts]:
            states, terms, predicted = _sample(self.hidden, key, draws)
            return states, Forecasts.of(self.hidden, terms, predicted)

        def best() -> tuple[Array, Forecasts]:
            none = jax.tree.map(jnp.zeros_like, drawn.eval_shape()[1])
            return jnp.tile(_viterbi(self.hidden), (draws, 1)), none

        states, forecasts = drawn() if viterbi is False else lax.cond(viterbi, best, drawn)
        return Sampled(states, jnp.zeros((*forecasts.states.shape, 1)), forecasts)


def _sample(hidden: Hidden, key: Array, draws: int) -> tuple[Int[Array, "draw row"], Array, Array]:
    """Sampled sequences, (row,) one-step log densities and (row, state) predicted probabilities."""
    rows = _Rows.of(hidden)
    matrices, always = rows.matrices(), jnp.ones_like(rows.opens)
    predicted = _predicted(matrices[0, :1], matrices, rows.seen, ~always, always)
    weights = predicted * rows.seen
    # Rolling pairs the last row with the first, which opens a burst and so adds no information.
    ahead = jnp.roll(jnp.where(rows.opens[:, None, None], 1.0, matrices), -1, axis=0)
    below = jnp.cumsum(weights[:, None] * (ahead.swapaxes(1, 2) + _LEAST), axis=-1)

    def back(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        below, uniform = row
        state = (below[later] <= uniform[:, None]).sum(axis=1, dtype=jnp.int8)
        return state, state

    inputs = below[..., :-1] / below[..., -1:], jax.random.uniform(key, (len(below), draws))
    states = lax.scan(back, jnp.zeros(draws, jnp.int8), inputs, reverse=True)[1]
    return states.T, rows.top + jnp.log(weights.sum(axis=1)), predicted


def _viterbi(hidden: Hidden) -> Int[Array, "row"]:
    """The most probable sequence, by the Viterbi algorithm."""
    rows = _Rows.of(hidden)

    def on(best: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        ways = best[:, None] + row[0]
        best = ways.max(axis=0) + row[1]
        return best - best.max(), ways.argmax(axis=0).astype(jnp.int8)

    last, sources = lax.scan(on, 0 * rows.seen[0], (safe_log(rows.matrices()), rows.scores))
    end = last.argmax().astype(jnp.int8)
    return lax.scan(lambda state, source: (source[state], state), end, sources, reverse=True)[1]


@jax.custom_vjp
def _total(
    initial: Float[Array, "#row state"],
    matrices: Float[Array, "#row state state"],
    seen: Float[Array, "row state"],
    opens: Array,
    moves: Array,
    counted: Array,
) -> Array:
    """The log likelihood of the `counted` rows, with the backward algorithm as its gradient."""
    return _forwards(initial, matrices, seen, opens, moves, counted)[0]


def _predicted(initial: Array, matrices: Array, seen: Array, opens: Array, moves: Array) -> Array:
    """(row, state) each state's probability, given the rows before."""

    def row(weight: Array, inputs: tuple) -> tuple[Array, Array]:
        t, seen, opens, moves = inputs
        moved = (weight[:, None] * matrices[t % len(matrices)]).sum(axis=0)
        first = initial[t % len(initial)]
        predicted = jnp.where(opens, first, jnp.where(moves, moved, weight)) + _LEAST
        return predicted * seen / (predicted * seen).sum(), predicted

    return lax.scan(row, initial[0], (jnp.arange(len(seen)), seen, opens, moves))[1]


def _forwards(
    initial: Array, matrices: Array, seen: Array, opens: Array, moves: Array, counted: Array
) -> tuple[Array, tuple]:
    predicted = _predicted(initial, matrices, seen, opens, moves)
    density = (predicted * seen).sum(axis=1, keepdims=True)
    kept = initial, matrices, seen / density, predicted, density, opens, moves, counted
    return counted @ jnp.log(density[:, 0]), kept


def _backwards(kept: tuple, scale: Array) -> tuple:
    initial, matrices, ratio, predicted, density, opens, moves, counted = kept

    def row(later: Array, inputs: tuple) -> tuple[Array, Array]:
        t, ratio, opens, moves, rise = inputs
        pull = ratio * (later + rise)
        moved = (matrices[t % len(matrices)] * pull).sum(axis=1)
        return jnp.where(opens, counted[t], jnp.where(moves, moved, pull)), later + rise

    rise = -jnp.diff(counted, append=0.0)
    inputs = jnp.arange(len(ratio)), ratio, opens, moves, rise
    backward = scale * lax.scan(row, jnp.zeros_like(ratio[0]), inputs, reverse=True)[1]
    pull, before = ratio * backward, jnp.roll(predicted * ratio, 1, axis=0) * moves[:, None]
    pairs = before[..., None] * pull[:, None] if len(matrices) > 1 else (before.T @ pull)[None]
    firsts = opens[:, None] * pull if len(initial) > 1 else (opens @ pull)[None]
    return firsts, pairs, predicted * backward / density, None, None, None


_total.defvjp(_forwards, _backwards)
