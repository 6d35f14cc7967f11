"""State decoding: smoothed probabilities, the Viterbi path, sampled sequences and residuals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy import special

from movezoo.inference import cutoffs, passes
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.execution.windows import MANY, SHORTEST
from movezoo.inference.programs.program import interpreted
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
    modes: np.ndarray | None = None  # (row, mode, state) probabilities, if states have modes
    best_mode: np.ndarray | None = None  # (row,) on the Viterbi path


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


@interpreted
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
    draws, states = sequences_each(target), target.structure.states
    sample = target
    if target.local:  # bout survival does not depend on the rows, so one traced shape will do
        sample = target.take(np.resize(np.arange(len(clock.step)), MANY))
    longest = 10 * (min(clock.step.sum(), sample.data.clock.step.sum()) + clock.interval())
    minutes = np.geomspace(clock.interval() / 10, longest, 400)
    survival = _survival(sample, point, minutes)

    jobs: list[Callable] = [
        partial(passes.viterbi, target, point, draws),
        partial(passes.checks, target, point, draws),
        partial(passes.smoothed_modes, target, point, states),
        partial(passes.wild_probabilities, target, point, states),
    ]
    done: list[Any] = thread_map(lambda job: job(), jobs)
    best, (log_density, quantiles, scored), probabilities, wild = done
    if cutoffs.truncates(target):
        log_density = log_density + cutoffs.errors(target, point)[: target.rows]
    sources = others or ((target, point),)
    drawn = thread_map(
        lambda turn: passes.sequences(*sources[turn % len(sources)], seed + turn, draws),
        range(parameter_draws_for(target)),
    )
    sampled = np.stack(drawn, axis=1).reshape(-1, len(best))
    if others and averaged and states > 1 and target.rows <= MANY:
        each = thread_map(lambda job: passes.smoothed_modes(*job, states), others)
        probabilities = np.mean([p if np.isfinite(p).all() else probabilities for p in each], 0)
    sampled, (best_mode, best) = sampled % states, np.divmod(best, states)
    by_mode, probabilities = probabilities, probabilities.sum(axis=1)
    # A block that holds only one-fix bursts is skipped, so its rows have no probabilities.
    if (lone := ~probabilities.any(axis=1)).any():
        probabilities[lone] = probabilities.mean(axis=0)
        best[lone] = sampled[:, lone] = probabilities[lone][0].argmax()
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    residuals = np.where(scored[:, None], special.ndtri(quantiles.clip(1e-15, 1 - 1e-15)), np.nan)
    by_row = probabilities, best, sampled, log_density, residuals, scored
    modes = (by_mode, best_mode) if target.structure.modes > 1 else ()
    return States(*by_row, minutes, survival, wild, *modes)
