"""Circular priors, for parameters that are angles."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, ExpandedDistribution, constraints


def wrapped(angle: Any) -> Any:
    """The same direction, from -pi up to pi."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


class Circular(Distribution):
    """A prior on -pi to pi, repeated along the real line so that inference can wrap round."""

    pytree_data_fields = ("once",)
    support = constraints.real

    def __init__(self, once: Distribution) -> None:
        self.once = once
        super().__init__(once.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.once.sample(key, sample_shape)

    def log_prob(self, value: Array) -> Array:
        return self.once.log_prob(wrapped(jnp.asarray(value)))


def is_circular(prior: Distribution | None) -> bool:
    plain = prior.base_dist if isinstance(prior, ExpandedDistribution) else prior
    return isinstance(plain, Circular)
