"""What a backend is: a function from a target to an estimate, and the models that it refuses."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise import random_effects
from movezoo.inference.optimise.mode import NO_PEAK, objective_for
from movezoo.inference.posterior import circles, relabelling
from movezoo.inference.structure import Structure
from movezoo.inference.target import Target

type Refusal = Callable[[Structure], str | None]
"""Why a model cannot be fitted, as words that follow the backend's name. None if it can."""


class Backend(NamedTuple):
    """A method of inference.

    Attributes:
        name: as users give it.
        run: called as `run(target, seed, **options)`. Its keywords are the method's options.
        refusals: the tests that a model must pass.
        uses_prior: whether its estimates depend on the priors.
        distributes: whether it can share its passes over the data among processes.
    """

    name: str
    run: Callable[..., Estimate]
    refusals: tuple[Refusal, ...]
    uses_prior: bool = True
    distributes: bool = False

    def refuses(self, structure: Structure) -> str | None:
        """The first reason for which it cannot fit the model, as a sentence."""
        reasons = (refusal(structure) for refusal in self.refusals)
        return next((f"{self.name} {reason}." for reason in reasons if reason), None)

    @property
    def defaults(self) -> dict[str, Any]:
        """Its options, with their defaults."""
        _, _, *options = inspect.signature(self.run).parameters.values()
        return {option.name: option.default for option in options}

    def fit(self, target: Target, seed: int, **options: Any) -> Estimate:
        """Run it, and put the draws on the model's own scale with their states in one order."""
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
        # The mode was only where the chains began.
        warnings = [each for each in estimate.warnings if each.code != NO_PEAK.code]
        return replace(estimate, point=np.median(estimate.draws, axis=(0, 1)), warnings=warnings)


def needs_exact_likelihood(structure: Structure) -> str | None:
    if structure.likelihood != "simulated":
        return None
    return "needs an exact likelihood, and this model's is simulated"


def needs_set_states(structure: Structure) -> str | None:
    if structure.likelihood != "conjugate":
        return None
    return "needs a set number of states, and this model's posterior ranges over many"


def needs_hidden_states(structure: Structure) -> str | None:
    if structure.states:
        return None
    return f"samples hidden states, and the site {next(iter(structure.observed))!r} depends on none"
