"""Maximum likelihood."""

from movezoo.inference.estimate import Estimate
from movezoo.inference.mode import around_mode
from movezoo.inference.target import Target


def mle(target: Target, seed: int) -> Estimate:
    """Maximum likelihood, with intervals from the likelihood's curvature."""
    return around_mode(target, seed, use_prior=False)
