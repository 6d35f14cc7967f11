"""Check a method and its options against a model, and run it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from movezoo.catalogue import (
    DEFAULT_METHOD,
    FOR_CONJUGATE,
    FOR_SIMULATED,
    METHODS,
    NEED_STATES,
    WITHOUT_POOLING,
)
from movezoo.fitting import reruns
from movezoo.inference.effect_layout import layout_of
from movezoo.inference.estimate import CHAINS, DRAWS, Estimate
from movezoo.inference.optimise import random_effects
from movezoo.inference.optimise.mode import NO_PEAK, objective_for
from movezoo.inference.posterior import circles, relabelling
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

_RANGES = {"chains": (1, 64), "draws": (40, 100_000), "predictive": (0, 10_000)}
_RANGES["particles"] = (2, 100_000)
_FOR_ALL = "chains", "draws", "predictive"
_STORED = 250  # draws in each chain of an approximation, by default


def default_method(target: Target) -> str:
    structure = target.structure
    return (
        FOR_SIMULATED
        if structure.simulated
        else FOR_CONJUGATE[0]
        if structure.conjugates
        else DEFAULT_METHOD
    )


def check_method(method: str, options: Mapping[str, Any]) -> None:
    """Refuse a method that does not exist or does not take these options."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(METHODS)}.")
    for name, value in options.items():
        if name in _RANGES:
            low, high = _RANGES[name]
            if not (isinstance(value, int | np.integer) and low <= value <= high):
                raise InputError(f"--{name} must be from {low} to {high:,}, not {value!r}.")
        if name not in _FOR_ALL and not _takes(METHODS[method], name):
            raise InputError(f"--{name} is for {taking(name)}, not {method}. Change --method.")
    asked = options.get("chains", CHAINS) * options.get("draws", _STORED)
    if not _takes(METHODS[method], "draws") and asked > CHAINS * DRAWS:
        raise InputError(f"{method} keeps at most {CHAINS * DRAWS:,} draws over all its chains.")


def _takes(backend: Callable, option: str) -> bool:
    return option in inspect.signature(backend).parameters


def taking(option: str) -> str:
    """The methods that take this option, in words."""
    *others, last = (name for name, backend in METHODS.items() if _takes(backend, option))
    return f"{', '.join(others)} and {last}" if others else last


def saves_checkpoints(method: str) -> bool:
    return _takes(METHODS[method], "checkpoint")


def resolved(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with the method's defaults, and a kernel as its name."""
    _, _, *own = inspect.signature(METHODS[method]).parameters.values()
    values = {each.name: each.default for each in own if each.name != "checkpoint"} | {**options}
    return {name: getattr(value, "name", value) for name, value in values.items()}


def run_method(method: str, target: Target, seed: int, options: Mapping[str, Any]) -> Estimate:
    """A run with too few draws or particles is made once more, unless the user set those."""
    estimate = _run_once(method, target, seed, options)
    more = {
        "draws": "draws" not in options and reruns.draws_needed(estimate, seed),
        "particles": "particles" not in options and reruns.particles_needed(estimate),
    }
    if not (more := {name: count for name, count in more.items() if count}):
        return estimate
    asked = " and ".join(f"{count:,} {name}" for name, count in more.items())
    announce(f"Starting again with {asked}")
    if checkpoint := options.get("checkpoint"):
        checkpoint.begin_again()
    longer = _run_once(method, target, seed, {**options, **more})
    note = f"A first run was too short to pass its checks, so this one took {asked}."
    return replace(longer, notes=[*longer.notes, note])


def _run_once(method: str, target: Target, seed: int, options: Mapping[str, Any]) -> Estimate:
    structure, backend = target.structure, METHODS[method]
    if structure.simulated and structure.hidden:
        raise InputError("No method fits a model with both hidden states and a simulated site.")
    if structure.simulated and method != FOR_SIMULATED:
        raise InputError(
            f"{method} needs an exact likelihood, and this model's is simulated, so it is noisy "
            f"and has no gradient. Use {FOR_SIMULATED}."
        )
    if structure.conjugates and method not in FOR_CONJUGATE:
        raise InputError(
            f"{method} needs a set number of states, and this model's posterior ranges over many. "
            f"Use {' or '.join(FOR_CONJUGATE)}."
        )
    if method in NEED_STATES and not structure.hidden:
        able = ", ".join(other for other in METHODS if other not in NEED_STATES)
        raise InputError(
            f"{method} samples hidden states, and the site {next(iter(structure.observed))!r} depends on "
            f"none. Use one of {able}."
        )
    if method in WITHOUT_POOLING and layout_of(target):
        able = ", ".join(other for other in METHODS if other not in WITHOUT_POOLING)
        raise InputError(f"{method} cannot pool: {WITHOUT_POOLING[method]}. Use one of {able}.")
    estimate = backend(target, seed, **{k: v for k, v in options.items() if _takes(backend, k)})
    if structure.conjugates:
        return estimate
    estimate = random_effects.restored(estimate)
    if not (estimate.sampled and structure.free):
        return circles.folded(replace(estimate, sampled=False))
    estimate = relabelling.aligned(objective_for(estimate.target, use_prior=True), estimate)
    estimate = circles.folded(estimate)
    # The mode was only where the chains began.
    warnings = [warning for warning in estimate.warnings if warning != NO_PEAK]
    return replace(estimate, point=np.median(estimate.draws, axis=(0, 1)), warnings=warnings)


def stored_draws(estimate: Estimate, options: Mapping[str, Any]) -> np.ndarray:
    """All of a sampler's. An approximation makes more than are worth storing."""
    if estimate.sampled:
        return estimate.draws
    chains, draws = options.get("chains", CHAINS), options.get("draws", _STORED)
    return np.concatenate(estimate.draws)[: chains * draws].reshape(
        chains, draws, len(estimate.point)
    )
