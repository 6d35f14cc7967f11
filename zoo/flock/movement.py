"""When a group or an animal is on the move: `order-hsmm` with two states, fitted to its speeds.

One animal's speed is the order parameter of a group of one, so the one model serves both. All data
go through it in pieces of one length, so that it is compiled once.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from movezoo.catalogue import find_model
from movezoo.flock.outings import MINUTE
from movezoo.flock.series import scales_of
from movezoo.flock.steps import Steps
from movezoo.inference import starts
from movezoo.inference.mode import objective_for
from movezoo.inference.states import draw_sequences
from movezoo.inference.target import Target
from movezoo.models.order_hsmm import order_hsmm
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Series, SeriesScales
from movezoo.models.parts.errors import InputError
from movezoo.settings import bind

SEQUENCES = 64
_ROWS, _STRETCH = 6144, 128
_FEWEST = 25  # steps: three for each parameter


class Movement(NamedTuple):
    """A fitted model. `values` has each parameter by name, with the resting state first."""

    target: Target
    point: np.ndarray
    moving: int  # which state
    values: dict[str, Any]
    settled: bool  # whether two starts agreed


@jax.enable_x64()
def fit_movement(series: list[Steps], settings: Mapping[str, Any], seed: int) -> Movement:
    """The posterior mode, from all the steps or from stretches spread evenly over them."""
    model, (clock, speed) = find_model(order_hsmm), _joined(series)
    if len(speed) < _FEWEST or not speed.std():
        raise InputError(
            f"Finding departures takes {_FEWEST} or more windows in which the speed varies, and "
            f"there are {len(np.unique(speed))}. Give more data, or a shorter --window."
        )
    rows = np.arange(len(speed))
    if len(rows) > _ROWS:
        shares = np.array_split(rows, _ROWS // _STRETCH)
        rng = np.random.default_rng(seed)
        rows = np.concatenate([s[rng.integers(len(s) - _STRETCH + 1) :][:_STRETCH] for s in shares])
    target = bind(model, _piece(clock, speed, rows, scales_of(clock, speed)), settings)
    found = starts.search(objective_for(target, use_prior=True), np.random.default_rng(seed))
    target, point = found.objective.target, found.points[0]
    values = jax.device_get(_values(target, point))
    order = np.argsort(values["mu"])
    values = {k: (v[order] if v.ndim else v).tolist() for k, v in values.items() if v.ndim < 2}
    return Movement(target, point, int(order[1]), values, found.agreed > 1)


@jax.jit
def _values(target: Target, point: jax.Array) -> dict[str, jax.Array]:
    return target.run(point).values


@jax.enable_x64()
def sample_movement(fit: Movement, series: list[Steps], seed: int) -> list[np.ndarray]:
    """For each of `series`, (sequence, step) whether it is moving in each sampled sequence."""
    (clock, speed), drawn = _joined(series), []
    pieces = np.split(np.arange(len(speed)), range(_ROWS, len(speed), _ROWS))
    for rows, key in zip(pieces, jax.random.split(jax.random.key(seed), len(pieces)), strict=True):
        target = replace(fit.target, data=_piece(clock, speed, rows, fit.target.data.scales))
        drawn.append(
            draw_sequences(target, fit.point, key, SEQUENCES)[:, : len(rows)] == fit.moving
        )
    return np.split(np.hstack(drawn), np.cumsum([len(steps.end) for steps in series])[:-1], axis=1)


def _joined(series: list[Steps]) -> tuple[Clock, np.ndarray]:
    steps = Steps(*map(np.concatenate, zip(*series, strict=True)))
    return Clock((steps.end - steps.start) / MINUTE, steps.opens), steps.speed


def _piece(clock: Clock, speed: np.ndarray, rows: np.ndarray, scales: SeriesScales) -> Series:
    """These rows, padded with some that are not scored."""
    padding = 0, _ROWS - len(rows)
    opens = clock.opens[rows] | (np.diff(rows, prepend=-2) != 1)
    own = Clock(np.pad(clock.step[rows], padding), np.pad(opens, padding, constant_values=True))
    return Series(own, np.pad(speed[rows], padding, mode="edge")[:, None], scales, ("phi",))
