"""Emission families for additional data streams, parameterised by their mean and spread."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import Distribution, constraints


class _BernoulliWithCdf(dist.BernoulliProbs):
    def cdf(self, value: Array) -> Array:
        return jnp.where(value < 0, 0.0, jnp.where(value < 1, 1 - self.probs, 1.0))


def _lognormal(mean: Array, sd: Array) -> Distribution:
    variance = jnp.log1p((sd / mean) ** 2)
    return dist.LogNormal(jnp.log(mean) - variance / 2, jnp.sqrt(variance))


class Family(NamedTuple):
    """An emission family. `spread` names its second parameter, and is None if it is discrete."""

    make: Callable[[Array, Any], Distribution]
    spread: str | None
    low: float
    high: float
    range: str

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Whether each value lies in the family's support."""
        inside = np.isfinite(values) & (self.low <= values) & (values <= self.high)
        return inside if self.spread else inside & (values == values.round())


FAMILIES = {
    "normal": Family(dist.Normal, "sd", -np.inf, np.inf, "finite numbers"),
    "lognormal": Family(_lognormal, "sd", 0, np.inf, "numbers from 0 up"),
    "gamma": Family(
        lambda mean, sd: dist.Gamma((mean / sd) ** 2, mean / sd**2),
        *("sd", 0, np.inf, "numbers from 0 up"),
    ),
    "beta": Family(
        lambda mean, total: dist.Beta(mean * total, (1 - mean) * total),
        *("concentration", 0, 1, "numbers from 0 to 1"),
    ),
    "poisson": Family(lambda mean, _: dist.Poisson(mean), None, 0, np.inf, "counts from 0 up"),
    "bernoulli": Family(
        lambda mean, _: _BernoulliWithCdf(mean), None, 0, 1, "0 and 1, or no and yes"
    ),
}


class Measured(Distribution):
    """One of `FAMILIES`, with optional point masses at 0 and 1. Parameters may have a row axis.

    Args:
        zero: the chance of exactly 0, or None.
        one: the chance of exactly 1 in a value that is not 0, or None.
        jitter: (row, 1) uniform numbers that randomise the residuals of discrete values.
    """

    pytree_data_fields = ("centre", "spread", "zero", "one", "jitter")
    pytree_aux_fields = ("family",)
    support = constraints.real

    def __init__(
        self, family: str, mean: Array, spread: Any, zero: Any, one: Any, jitter: Any
    ) -> None:
        self.family, self.centre, self.spread = family, mean, spread
        self.zero, self.one, self.jitter = zero, one, jitter
        super().__init__(jnp.broadcast_shapes(*map(np.shape, jax.tree.leaves(self._parameters()))))

    def _parameters(self) -> tuple:
        return self.centre, self.spread, self.zero, self.one

    def _between(self) -> Distribution:
        return FAMILIES[self.family].make(self.centre, self.spread)

    def _masses(self) -> list[tuple[float, Array]]:
        """Each point mass and its probability, given that none later in the list occurred."""
        return [(at, p) for at, p in ((1.0, self.one), (0.0, self.zero)) if p is not None]

    def _on_mass(self, value: Array) -> Array:
        return jnp.isin(value, jnp.array([at for at, _ in self._masses()]))

    def log_prob(self, value: Array) -> Array:
        density = self._between().log_prob(jnp.where(self._on_mass(value), 0.5, value))
        for at, chance in self._masses():
            density = jnp.where(value == at, jnp.log(chance), jnp.log1p(-chance) + density)
        return density

    def up_to(self, value: Array) -> Array:
        """The chance of this value or a lower one."""
        chance = self._between().cdf(value)
        for at, mass in self._masses():
            chance = mass * (value >= at) + (1 - mass) * chance
        return chance

    def cdf(self, value: Array) -> Array:
        """The randomised cdf of (row, 1) values, which is uniform even where they are discrete."""
        atom = self._on_mass(value) if FAMILIES[self.family].spread else True
        return self.up_to(value) - jnp.where(atom, self.jitter * jnp.exp(self.log_prob(value)), 0)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        keys, shape = jax.random.split(key, 3), self.shape(sample_shape)
        value = self._between().expand(shape).sample(keys[0]).astype(float)
        for (at, chance), key in zip(self._masses(), keys[1:], strict=False):
            value = jnp.where(jax.random.uniform(key, shape) < chance, at, value)
        return value
