"""The backend interface: a function from a target to an estimate, and the models it refuses."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise import random_effects
from movezoo.inference.optimise.mode import NO_MODE, objective_for
from movezoo.inference.posterior import circles, relabelling
from movezoo.inference.structure import Structure
from movezoo.inference.target import Target

type Refusal = Callable[[Structure], str | None]
"""Why a model cannot be fitted, as words that follow the backend's name. None if it can."""


class Backend(NamedTuple):
    """A method of inference.

    Attributes:
        name: as users give it.
        run: called as `run(density, seed, **options)`. Its keywords are the method's options. A
            user's takes a `LogDensity`, and returns (chain, draw, size) draws or a (size,) point.
            One in the catalogue takes a `Target`, and returns an `Estimate`.
        refusals: functions of a model's structure, each of which returns None or a reason to
            refuse it, as in "needs hidden states".
        uses_prior: whether its estimates depend on the priors.
        distributes: whether it can share its passes over the data among processes.
    """

    name: str
    run: Callable[..., Any]
    refusals: tuple[Refusal, ...] = ()
    uses_prior: bool = True
    distributes: bool = False

    def refuses(self, structure: Structure) -> str | None:
        """A sentence with the first reason why it cannot fit the model, or None if it can."""
        reasons = (refusal(structure) for refusal in self.refusals)
        return next((f"{self.name} {reason}." for reason in reasons if reason), None)

    @property
    def defaults(self) -> dict[str, Any]:
        """Its options, with their defaults."""
        _, _, *options = inspect.signature(self.run).parameters.values()
        return {option.name: option.default for option in options}

    def fit(self, target: Target, seed: int, **options: Any) -> Estimate:
        """Run the backend, then undo any whitening, align the draws' states and wrap angles.

        Options that the backend does not take are ignored.
        """
        estimate = self.run(
            target, seed, **{k: v for k, v in options.items() if k in self.defaults}
        )
        if target.structure.likelihood == "conjugate":  # its draws differ in their number of states
            return estimate
        estimate = random_effects.unwhitened(estimate)
        if not (estimate.sampled and target.structure.free):
            return circles.wrap_angles(replace(estimate, sampled=False))
        estimate = relabelling.aligned(objective_for(estimate.target, use_prior=True), estimate)
        estimate = circles.wrap_angles(estimate)
        # The mode only started the chains, so a failure to find it needs no warning.
        warnings = [each for each in estimate.warnings if each.code != NO_MODE.code]
        return replace(estimate, point=np.median(estimate.draws, axis=(0, 1)), warnings=warnings)


def needs_exact_likelihood(structure: Structure) -> str | None:
    """Refuse a model whose likelihood is estimated by simulation."""
    if structure.likelihood != "simulated":
        return None
    return "needs an exact likelihood, and this model's is simulated"


def needs_set_states(structure: Structure) -> str | None:
    """Refuse a nonparametric model, whose number of states varies from draw to draw."""
    if structure.likelihood != "conjugate":
        return None
    return "needs a set number of states, and this model's posterior ranges over many"


def needs_one_time_scale(structure: Structure) -> str | None:
    """Refuse a model whose states have modes, or whose emissions depend on earlier states."""
    if structure.hidden and structure.hidden.state_lags:
        return "samples states one row at a time, and this model has state_lags"
    return "samples states that have no modes" if structure.modes > 1 else None


def needs_hidden_states(structure: Structure) -> str | None:
    """Refuse a model that has no hidden states."""
    if structure.states:
        return None
    return f"samples hidden states, and the site {next(iter(structure.observed))!r} depends on none"
