"""State decoding: smoothed probabilities, the Viterbi path, sampled sequences and residuals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from movezoo.inference import passes
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.execution.windows import MANY, SHORTEST
from movezoo.inference.target import Target


class States(NamedTuple):
    """The decoded states as NumPy arrays, with states counted from 0."""

    probabilities: np.ndarray  # (row, state) given all the data
    best: np.ndarray  # (row,) the Viterbi path
    draws: np.ndarray  # (draw, row) sampled sequences
    log_density: np.ndarray  # (row,) given the rows before
    residuals: np.ndarray  # (row, part) standard normal if the model is right; NaN if unscored
    scored: np.ndarray  # (row,) whether the row has a term in the likelihood
    minutes: np.ndarray  # (n,)
    bout_survival: np.ndarray  # (n, state) at those minutes
    wild: np.ndarray | None = None  # (row,) the chance that a fix is wild, if errors are heavy


class ParameterDraws(NamedTuple):
    """Parameter draws, as (target, point) pairs, that carry their uncertainty into the decoding."""

    draws: tuple[tuple[Target, np.ndarray], ...] = ()
    averaged: bool = True  # whether the state probabilities are also averaged over the draws


def _sequences_for(target: Target) -> int:
    """How many sequences to sample: 64, or else 16 or 4 to keep within two million rows in all."""
    return next((n for n in (64, 16) if n * target.rows <= 2_000_000), 4)


def parameter_draws_for(target: Target) -> int:
    """How many draws of the parameters to decode at. Each takes several passes."""
    cost = passes.cost(target)
    return min(16 if cost <= SHORTEST else 8 if cost <= 8 * SHORTEST else 4, _sequences_for(target))


def sequences_each(target: Target) -> int:
    """How many sequences to sample per parameter draw. Each distinct number is compiled anew."""
    return _sequences_for(target) // parameter_draws_for(target)


@jax.jit
def _survival(target: Target, point: Array, minutes: Array) -> Array:
    hidden = target.run(point).hidden
    assert hidden
    return hidden.chain.bout_survival(minutes)


def describe_states(
    target: Target, point: np.ndarray, seed: int, parameter_draws: ParameterDraws | None = None
) -> States:
    """Decode every row. The Viterbi path and the residuals are those at `point`.

    If `parameter_draws` are given, successive sampled sequences use successive draws.
    """
    clock, (others, averaged) = target.data.clock, parameter_draws or ParameterDraws()
    draws = _sequences_for(target) // max(len(others), 1)
    sample = target
    if target.local:  # bout survival does not depend on the rows, so one compiled shape will do
        sample = target.take(np.resize(np.arange(len(clock.step)), MANY))
    longest = 10 * (min(clock.step.sum(), sample.data.clock.step.sum()) + clock.interval())
    minutes = np.geomspace(clock.interval() / 10, longest, 400)
    survival = np.asarray(_survival(sample, point, minutes))

    jobs: list[Callable] = [
        partial(passes.sequences, target, point, seed, draws),
        partial(passes.smoothed, target, point, survival.shape[1]),
        partial(passes.wild_probabilities, target, point, survival.shape[1]),
    ]
    done: list[Any] = thread_map(lambda job: job(), jobs)
    (best, sampled, forecasts, scored), probabilities, wild = done
    if others:
        drawn = thread_map(
            lambda job: passes.sequences(*job[1], (seed + job[0]) % 2**31, draws).draws,
            enumerate(others, 1),
        )
        sampled = np.stack(drawn, axis=1).reshape(-1, len(best))
    if others and averaged and survival.shape[1] > 1 and target.rows <= MANY:
        each = thread_map(lambda job: passes.smoothed(*job, survival.shape[1]), others)
        probabilities = np.mean([p if np.isfinite(p).all() else probabilities for p in each], 0)
    # A block that holds only one-fix bursts is skipped, so its rows have no probabilities.
    if (lone := ~probabilities.any(axis=1)).any():
        probabilities[lone] = probabilities.mean(axis=0)
        best[lone] = sampled[:, lone] = probabilities[lone][0].argmax()
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    quantiles = np.empty((len(scored), 0)) if forecasts.quantiles is None else forecasts.quantiles
    residuals = np.where(scored[:, None], special.ndtri(quantiles.clip(1e-15, 1 - 1e-15)), np.nan)
    by_row = probabilities, best, sampled, forecasts.log_density, residuals, scored
    return States(*by_row, minutes, survival, wild)
