"""Classify rest and movement by fitting a two-state `order-hsmm` to speeds.

One animal's speed is the order parameter of a group of one, so the same model serves for groups and
for single animals.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.flock.outings import MINUTE
from movezoo.flock.series import scales_of
from movezoo.flock.steps import Steps
from movezoo.inference import passes
from movezoo.inference.optimise import starts
from movezoo.inference.optimise.mode import objective_for
from movezoo.inference.optimise.subsampling import stretches
from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target
from movezoo.models.order_hsmm import order_hsmm
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Derived, Series
from movezoo.models.parts.emissions.group_size import ANIMALS, log_sizes
from movezoo.models.parts.errors import InputError

SEQUENCES = 64
_ROWS, _STRETCH = 6144, 128
_FEWEST = 25  # steps: three for each parameter


class Movement(NamedTuple):
    """A fitted model. `values` has each parameter by name, with the resting state first."""

    target: Target
    point: np.ndarray
    moving: int  # the index of the moving state in `target`
    values: dict[str, Any]
    settled: bool  # whether two or more starting points reached the best mode
    sizes: Derived  # the log number of animals in each fitted step, relative to the usual number


@jax.enable_x64()
def fit_movement(series: list[Steps], settings: Mapping[str, Any], seed: int) -> Movement:
    """Find the posterior mode, from all the steps or, if many, from evenly spread stretches."""
    model, (clock, speed, animals) = find_model(order_hsmm), _joined(series)
    if len(speed) < _FEWEST or not speed.std():
        raise InputError(
            f"Finding departures takes {_FEWEST} or more windows in which the speed varies, and "
            f"there are {len(np.unique(speed))}. Give more data, or a shorter --window."
        )
    sizes = log_sizes(animals, None)
    order = Series(clock, speed[:, None], scales_of(clock, speed), ("phi",))
    target = bind(model, replace(order, derived={ANIMALS: sizes}), settings)
    if len(speed) > _ROWS:
        target = stretches(target, _ROWS, _STRETCH, np.random.default_rng(seed))
    found = starts.search(objective_for(target, use_prior=True), np.random.default_rng(seed))
    target, point = found.objective.target, found.points[0]
    values = jax.device_get(_values(target, point))
    ranks = np.argsort(values["mu"])
    values = {k: (v[ranks] if v.ndim else v).tolist() for k, v in values.items() if v.ndim < 2}
    return Movement(target, point, int(ranks[1]), values, found.agreed > 1, sizes)


@interpreted
def _values(target: Target, point: jax.Array) -> dict[str, jax.Array]:
    return target.run(point).values


@jax.enable_x64()
def sample_movement(fit: Movement, series: list[Steps], seed: int) -> list[np.ndarray]:
    """For each of `series`, (sequence, step) whether it is moving in each sampled sequence."""
    clock, speed, animals = _joined(series)
    derived = {ANIMALS: log_sizes(animals, fit.sizes.memory)}
    data = replace(fit.target.data, clock=clock, values=speed[:, None], derived=derived)
    target = replace(fit.target, data=data)
    drawn = passes.sequences(target, fit.point, seed, SEQUENCES) == fit.moving
    return np.split(drawn, np.cumsum([len(steps.end) for steps in series])[:-1], axis=1)


def _joined(series: list[Steps]) -> tuple[Clock, np.ndarray, np.ndarray]:
    steps = Steps(*map(np.concatenate, zip(*series, strict=True)))
    return Clock((steps.end - steps.start) / MINUTE, steps.opens), steps.speed, steps.animals
