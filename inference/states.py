"""All that is reported about the hidden states at one value of the parameters."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from movezoo.inference import carry, decode
from movezoo.inference.objective import side_by_side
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
def _smooth(target: Target, point: Array, minutes: Array) -> tuple:
    hidden = _hidden(target, point)
    return (
        *decode.smooth(hidden, target.cutoffs),
        hidden.scored(),
        hidden.chain.bout_survival(minutes),
    )


@partial(jax.jit, static_argnames="draws")
def _sequences(target: Target, point: Array, key: Array, draws: int, best: bool) -> tuple:
    hidden = _hidden(target, point)
    states, scores = decode.sequences(hidden, target.cutoffs, key, draws, best)
    return states, scores if hidden.recursive and hidden.recursive.site.emission.carries else None


@jax.jit
def _correct(
    target: Target, point: Array, now: Array, new: Array, scores: Array, key: Array
) -> Array:
    hidden = _hidden(target, point)
    sweep = jax.vmap(lambda now, new, key: carry.correct(hidden, now, new, scores, key))
    return sweep(now, new, jax.random.split(key, len(now)))


def draw_sequences(target: Target, point: np.ndarray, key: Array, draws: int) -> np.ndarray:
    """(draw, row) independent state sequences, given the data and the parameters."""
    keys = jax.random.split(key, 2 * _SWEEPS + 1)
    states, scores = _sequences(target, point, keys[-1], draws, False)
    for sweep in range(0 if scores is None else _SWEEPS):
        proposal, _ = _sequences(target, point, keys[2 * sweep], draws, False)
        states = _correct(target, point, states, proposal, scores, keys[2 * sweep + 1])
    return np.asarray(states)


def describe_states(target: Target, point: np.ndarray, seed: int) -> States:
    """Decode every row. There are 64 draws, or as few as 4 to keep them within two million rows."""
    clock, key = target.data.clock, jax.random.key(seed)
    draws = int(np.clip(2_000_000 // len(clock.step), 4, 64))
    minutes = np.geomspace(
        clock.interval() / 10, 10 * clock.step.sum() + 10 * clock.interval(), 400
    )

    def paths() -> tuple[np.ndarray, np.ndarray]:
        best = _sequences(target, point, key, draws, True)[0]
        return np.asarray(best)[0], draw_sequences(target, point, key, draws)

    jobs = [lambda: jax.device_get(_smooth(target, point, jnp.asarray(minutes))), paths]
    done: list[Any] = side_by_side(lambda job: job(), jobs)
    (probabilities, forecasts, scored, survival), (best, sampled) = done
    quantiles = np.empty((len(scored), 0)) if forecasts.quantiles is None else forecasts.quantiles
    residuals = np.where(scored[:, None], special.ndtri(quantiles.clip(1e-15, 1 - 1e-15)), np.nan)
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return States(
        probabilities, best, sampled, forecasts.log_density, residuals, scored, minutes, survival
    )
