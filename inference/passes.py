"""Passes of the forward filter over all the data: likelihood, gradient, smoothing, sampling.

Each takes and returns NumPy arrays, and divides its work among windows and processes.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from movezoo.inference.execution import batches
from movezoo.inference.execution.sharing import shared
from movezoo.inference.execution.windows import Share, Window, joined, map_windows, spliced
from movezoo.inference.filters import carry, kalman, wild
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.filters.interface import Forecasts
from movezoo.inference.target import Target

_SWEEPS = 4


def cost(target: Target) -> int:
    """The cost of one pass, in rows of a plain filter. Merging Kalman filters cost four each."""
    hidden = target.structure.hidden
    return target.rows * (4 if hidden and hidden.chain.states > 1 and kalman.merges(hidden) else 1)


def _run_in(window: Window, _: Any = None) -> np.ndarray:
    return np.array(window.begin - window.first)


@jax.jit
def _value(target: Target, run_in: Array, point: Array) -> Array:
    return target.run(point).log_likelihood(run_in=run_in)


@shared
def _each_value(share: Share, target: Target, point: np.ndarray) -> list:
    return [found for _, found in map_windows(_value, target, point, own=_run_in, share=share)]


def value(target: Target, point: np.ndarray) -> float:
    """The log likelihood."""
    return float(sum(_each_value(target, point)))


@jax.jit
def _gradient(target: Target, own: tuple, point: Array, smoothing: Array) -> tuple:
    def total(point: Array, evidence: Array, doubt: Array) -> tuple:
        run = target.run(point)
        share = wild.prior_chance(run.hidden)
        run.hidden = run.hidden and wild.with_log_odds_shift(run.hidden, doubt)
        return run.log_likelihood(evidence=evidence, smoothing=smoothing, run_in=own[0]), share

    both = jax.value_and_grad(total, argnums=(0, 1, 2), has_aux=True)
    (found, share), (slope, probabilities, pull) = both(point, own[1], jnp.zeros(target.rows))
    chance = None if share is None else wild.chance(share, pull, probabilities)
    return found, slope, (probabilities, chance)


@shared
def _each_gradient(share: Share, target: Target, point: np.ndarray, evidence: np.ndarray) -> list:
    def own(window: Window, rows: Any) -> tuple:
        return _run_in(window), np.broadcast_to(evidence, (target.rows, evidence.shape[1]))[rows]

    return [
        found[:2] for _, found in map_windows(_gradient, target, point, False, own=own, share=share)
    ]


def gradient(target: Target, point: np.ndarray, evidence: np.ndarray) -> tuple[float, np.ndarray]:
    """The log likelihood and its gradient, with (row, state) log weights added to the states."""
    evidence = evidence if evidence.any() else evidence[:1]  # less to send to other processes
    values, slopes = zip(*_each_gradient(target, point, evidence), strict=True)
    return float(sum(values)), np.sum(slopes, axis=0)


@shared
def _each_smoothed(
    share: Share, target: Target, point: np.ndarray, states: int, fixes: bool
) -> list:
    def own(_: Window, rows: Any) -> tuple:
        return np.array(0), np.broadcast_to(0.0, (target.rows, states))[rows]

    done = map_windows(_gradient, target, point, not fixes, own=own, hindsight=True, share=share)
    return [(window, found[2][fixes]) for window, found in done]


def smoothed(target: Target, point: np.ndarray, states: int) -> np.ndarray:
    """(row, state) smoothed state probabilities, given all the data.

    They reuse the gradient pass that was compiled for optimisation, and are 0 for the rows of a
    block that holds no step.
    """
    return joined(_each_smoothed(target, point, states, False))


def wild_probabilities(target: Target, point: np.ndarray, states: int) -> np.ndarray | None:
    """(row,) each fix's probability of being wild given all the data; None unless errors are heavy.

    It needs the full gradient, because later fixes give evidence about a wild one through the
    weights with which the Kalman filters are merged.
    """
    if wild.prior_chance(target.structure.hidden) is None:
        return None
    return joined(_each_smoothed(target, point, states, True))


@jax.jit
def _terms(target: Target, _: tuple, point: Array) -> tuple[Array, Array]:
    run = target.run(point)
    by_row, others = target.by_row(run.plain_terms().values())
    if run.hidden:
        found = filter_for(run.hidden, target.cutoffs).one_step_terms()
        by_row += jnp.where(run.hidden.scored(), found, 0.0)
    return by_row, others


@shared
def _each_terms(share: Share, target: Target, point: np.ndarray) -> list:
    return map_windows(_terms, target, point, share=share)


def terms(target: Target, point: np.ndarray) -> np.ndarray:
    """The pointwise log likelihood: a term per row (0 if unscored), then any that have no row."""
    if target.seed is not None:
        return batches.simulate(target, point[None]).terms[0]
    done = _each_terms(target, point)
    return np.concatenate([joined([(window, found[0]) for window, found in done]), done[0][1][1]])


class Sequences(NamedTuple):
    """State sequences and one-step forecasts over all the rows."""

    best: np.ndarray  # (row,) the Viterbi path
    draws: np.ndarray  # (draw, row) independent, given the data and the parameters
    forecasts: Forecasts
    scored: np.ndarray  # (row,)


def _sequences(draws: int, target: Target, first: Array, point: Array, seed: Array) -> tuple:
    """The Viterbi path, then the draws, then any Metropolis sweeps, in one compiled program."""
    hidden, key = target.run(point).hidden, jax.random.fold_in(jax.random.key(seed), first)
    assert hidden
    carries = hidden.carries

    def one(now: Array, turn: Array) -> tuple:
        keys = jax.random.split(jax.random.fold_in(key, turn), 1 + draws)
        new, scores, seen = filter_for(hidden, target.cutoffs).sample(keys[0], draws, turn == 0)
        if carries:
            correct = jax.vmap(lambda a, b, key: carry.correct(hidden, a, b, scores, key))
            new = lax.cond(turn > 1, correct, lambda _, new, __: new, now, new, keys[1:])
        return new, (new[0], seen)

    none = jnp.zeros((draws, target.rows), jnp.int8)
    firsts: Array
    forecasts: Forecasts
    drawn, (firsts, forecasts) = lax.scan(one, none, jnp.arange(2 + _SWEEPS * carries))
    rest = jax.tree.map(lambda x: x[1], forecasts), hidden.scored()
    return jnp.vstack([firsts[0], drawn]), rest


@cache
def _drawing(draws: int) -> Any:
    return jax.jit(partial(_sequences, draws))


@shared
def _each_sequences(share: Share, target: Target, point: np.ndarray, seed: int, draws: int) -> list:
    def own(window: Window, _: Any) -> np.ndarray:
        return np.array(window.first)

    return map_windows(_drawing(draws), target, point, seed, own=own, hindsight=True, share=share)


def sequences(target: Target, point: np.ndarray, seed: int, draws: int) -> Sequences:
    """The most probable state sequence, sampled ones, and each row's forecast."""
    done = _each_sequences(target, point, seed, draws)
    states = spliced([(window, found[0]) for window, found in done])
    return Sequences(states[0], states[1:], *joined([(w, found[1]) for w, found in done]))


@jax.jit
def _observed(target: Target, _: tuple) -> dict[str, Array]:
    run = target.run()
    streams = {name: value for name, (_, value) in run.hidden.streams.items()} if run.hidden else {}
    return streams | {name: value for name, (_, value, _) in run.observed.items()}


def observed(target: Target) -> dict[str, np.ndarray]:
    """The observed values of each observed site, by name."""
    done = map_windows(_observed, target)
    return joined(done) if target.local else done[0][1]


SHARED = _each_value, _each_gradient, _each_smoothed, _each_terms, _each_sequences
"""The passes that other processes can help with."""
