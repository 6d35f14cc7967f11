"""Check a method and its options against a model, and run it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from movezoo.catalogue import DEFAULT_METHODS, METHODS
from movezoo.fitting import reruns
from movezoo.inference import cutoffs
from movezoo.inference.backends.svi import find_guide
from movezoo.inference.estimate import CHAINS, DRAWS, Estimate
from movezoo.inference.kernels.catalogue import find_kernel
from movezoo.inference.progress import announce
from movezoo.inference.structure import Structure
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

_RANGES = {"chains": (1, 64), "draws": (40, 100_000), "predictive": (0, 10_000)}
_RANGES["particles"] = (2, 100_000)
_FOR_ALL = "chains", "draws", "predictive"
_STORED = 250  # draws in each chain of an approximation, by default


def methods_for(structure: Structure) -> list[str]:
    """The methods that can fit a model."""
    return [name for name, backend in METHODS.items() if not backend.refuses(structure)]


def default_method(structure: Structure) -> str:
    """The first of `DEFAULT_METHODS` that can fit a model, or the last if none can."""
    able = methods_for(structure)
    return next((name for name in DEFAULT_METHODS if name in able), DEFAULT_METHODS[-1])


def check_able(method: str, structure: Structure) -> None:
    """Refuse a method that cannot fit the model, and name those that can."""
    if reason := METHODS[method].refuses(structure):
        able = methods_for(structure)
        others = f"one of {', '.join(able)}" if len(able) > 2 else " or ".join(able)
        raise InputError(f"{reason} Use {others}." if able else reason)


def check_method(method: str, options: Mapping[str, Any]) -> None:
    """Refuse a method that does not exist or does not take these options."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(METHODS)}.")
    for name, value in options.items():
        if name in _RANGES:
            low, high = _RANGES[name]
            if not (isinstance(value, int | np.integer) and low <= value <= high):
                raise InputError(f"--{name} must be from {low} to {high:,}, not {value!r}.")
        if name not in _FOR_ALL and name not in METHODS[method].defaults:
            raise InputError(f"--{name} is for {taking(name)}, not {method}. Change --method.")
    if "kernel" in options:
        find_kernel(options["kernel"])
    if "guide" in options:
        find_guide(options["guide"])
    asked = options.get("chains", CHAINS) * options.get("draws", _STORED)
    if "draws" not in METHODS[method].defaults and asked > CHAINS * DRAWS:
        raise InputError(f"{method} keeps at most {CHAINS * DRAWS:,} draws over all its chains.")


def taking(option: str) -> str:
    """The methods that take this option, in words."""
    *others, last = (name for name, backend in METHODS.items() if option in backend.defaults)
    return f"{', '.join(others)} and {last}" if others else last


def saves_checkpoints(method: str) -> bool:
    return "checkpoint" in METHODS[method].defaults


def resolved(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with the method's defaults filled in, and any kernel replaced by its name."""
    values = {k: v for k, v in METHODS[method].defaults.items() if k != "checkpoint"} | {**options}
    return {name: getattr(value, "name", value) for name, value in values.items()}


def run_method(method: str, target: Target, seed: int, options: Mapping[str, Any]) -> Estimate:
    """Run a method, and rerun it once with more draws or particles if the defaults were too few."""
    estimate = _estimated(method, target, seed, options)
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
    longer = _estimated(method, target, seed, {**options, **more})
    note = f"A first run was too short to pass its checks, so this one took {asked}."
    return replace(longer, notes=[*longer.notes, note])


def _estimated(method: str, target: Target, seed: int, options: Mapping[str, Any]) -> Estimate:
    estimate = METHODS[method].fit(target, seed, **options)
    # A method that samples the states scores them exactly, whatever the filter's cut-offs.
    return cutoffs.corrected(estimate) if estimate.sequences is None else estimate


def stored_draws(estimate: Estimate, options: Mapping[str, Any]) -> np.ndarray:
    """(chain, draw, free) the draws to store: all of a sampler's, or some of an approximation's."""
    if estimate.sampled:
        return estimate.draws
    chains, draws = options.get("chains", CHAINS), options.get("draws", _STORED)
    return np.concatenate(estimate.draws)[: chains * draws].reshape(
        chains, draws, len(estimate.point)
    )
