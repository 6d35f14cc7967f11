"""Maximum likelihood."""

from dataclasses import replace

import numpy as np

from movezoo.inference.backend import Backend, needs_exact_likelihood, needs_set_states
from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.inference.target import Target


def mle(target: Target, seed: int) -> Estimate:
    """Maximum likelihood, with intervals from the Hessian or, where it is flat, from profiles."""
    mode = laplace_approximation(target, seed, use_prior=False)
    if not (mode.profile and mode.profile.bent):
        return mode
    scores = np.random.default_rng([seed, 2]).normal(size=np.concatenate(mode.draws).shape)
    draws = mode.profile.place(scores)[0]
    return replace(mode, draws=draws.reshape(mode.draws.shape), plain=mode)


BACKEND = Backend(
    "mle", mle, (needs_exact_likelihood, needs_set_states), uses_prior=False, distributes=True
)
