"""The Laplace approximation backend."""

from movezoo.inference.backend import Backend, needs_exact_likelihood, needs_set_states
from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.inference.posterior import importance
from movezoo.inference.target import Target


def laplace(target: Target, seed: int) -> Estimate:
    """The posterior mode, with draws from a Gaussian there, corrected where that fails."""
    return importance.corrected(laplace_approximation(target, seed, use_prior=True), seed)


BACKEND = Backend("laplace", laplace, (needs_exact_likelihood, needs_set_states), distributes=True)
