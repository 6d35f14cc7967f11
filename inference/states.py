"""All that is reported about the hidden states at one value of the parameters."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from movezoo.inference import carry, decode
from movezoo.inference.objective import side_by_side, smoothed
from movezoo.inference.sum_out import Hidden
from movezoo.inference.target import Target

_SWEEPS = 4


class States(NamedTuple):
    """NumPy arrays, with states counted from 0."""

    probabilities: np.ndarray  # (row, state)
    best: np.ndarray  # (row,)
    draws: np.ndarray  # (draw, row)
    log_density: np.ndarray  # (row,) given the rows before
    residuals: np.ndarray  # (row, part) standard normal if the model is right; NaN if unscored
    scored: np.ndarray  # (row,)
    minutes: np.ndarray  # (n,)
    bout_survival: np.ndarray  # (n, state) at those minutes


def _hidden(target: Target, point: Array) -> Hidden:
    hidden = target.run(point).hidden
    assert hidden
    return hidden


@jax.jit
def _scored_and_survival(target: Target, point: Array, minutes: Array) -> tuple[Array, Array]:
    hidden = _hidden(target, point)
    return hidden.scored(), hidden.chain.bout_survival(minutes)


@partial(jax.jit, static_argnames="draws")
def _sequences(target: Target, point: Array, key: Array, draws: int, best: bool) -> tuple:
    hidden = _hidden(target, point)
    states, scores, forecasts = decode.with_forecasts(hidden, target.cutoffs, key, draws, best)
    carries = hidden.recursive and hidden.recursive.site.emission.carries
    return states, scores if carries else None, forecasts


@jax.jit
def _correct(
    target: Target, point: Array, now: Array, new: Array, scores: Array, key: Array
) -> Array:
    hidden = _hidden(target, point)
    sweep = jax.vmap(lambda now, new, key: carry.correct(hidden, now, new, scores, key))
    return sweep(now, new, jax.random.split(key, len(now)))


def draw_sequences(target: Target, point: np.ndarray, key: Array, draws: int) -> np.ndarray:
    """(draw, row) independent state sequences, given the data and the parameters."""
    return _draw(target, point, key, draws)[0]


def _draw(target: Target, point: np.ndarray, key: Array, draws: int) -> tuple[np.ndarray, Any]:
    states, scores, forecasts = _sequences(target, point, key, draws, False)
    if scores is not None:
        for first, second in jax.random.split(jax.random.fold_in(key, 1), (_SWEEPS, 2)):
            proposal = _sequences(target, point, first, draws, False)[0]
            states = _correct(target, point, states, proposal, scores, second)
    return jax.device_get((states, forecasts))


def describe_states(target: Target, point: np.ndarray, seed: int) -> States:
    """Decode every row. There are 64 draws, or as few as 4 to keep them within a million rows."""
    clock, key = target.data.clock, jax.random.key(seed)
    draws = int(np.clip(1_000_000 // len(clock.step), 4, 64))
    minutes = np.geomspace(
        clock.interval() / 10, 10 * clock.step.sum() + 10 * clock.interval(), 400
    )

    scored, survival = jax.device_get(_scored_and_survival(target, point, minutes))
    jobs = [
        lambda: (_draw(target, point, key, draws), _sequences(target, point, key, draws, True)[0]),
        lambda: smoothed(target, point, survival.shape[1]),
    ]
    done: list[Any] = side_by_side(lambda job: job(), jobs)
    ((sampled, forecasts), repeated), probabilities = done
    best = np.asarray(repeated)[0]
    probabilities = np.where(probabilities.any(axis=1)[:, None], probabilities, forecasts.states)
    quantiles = np.empty((len(scored), 0)) if forecasts.quantiles is None else forecasts.quantiles
    residuals = np.where(scored[:, None], special.ndtri(quantiles.clip(1e-15, 1 - 1e-15)), np.nan)
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return States(
        probabilities, best, sampled, forecasts.log_density, residuals, scored, minutes, survival
    )
