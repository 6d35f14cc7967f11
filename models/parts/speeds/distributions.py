"""Distributions of steps and turns that allow for location error and for wild fixes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr
from numpyro.distributions import Distribution, VonMises, constraints
from scipy import special

from movezoo.models.parts.chains.base import safe_log
from movezoo.models.parts.emissions.turns import Turn

_WILD_SCALE = 4.0  # the mean of asinh(length / resolution) for a wild step
_GRID = np.linspace(0, 1, 200) ** 2
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_BESSEL = 1 / special.factorial(np.arange(22)[::-1]) ** 2  # I0's series in (x / 2) ** 2


class SinhNormal(Distribution):
    """A length whose asinh(length / resolution) is a folded normal, unless the step is wild.

    It is lognormal well above the resolution, and nearly a folded normal below it. For a wild step
    that transform is exponential. `wild_share` is the weight of that component, and `sound_share`
    of the other. They sum to less than 1 only at a row that is taken to be wild.
    """

    pytree_data_fields = ("loc", "scale", "resolution", "sound_share", "wild_share")
    support = constraints.nonnegative

    def __init__(
        self, loc: Array, scale: Any, resolution: Array, sound_share: Any, wild_share: Any
    ) -> None:
        self.loc, self.scale, self.resolution = loc, scale, resolution
        self.sound_share, self.wild_share = sound_share, wild_share
        super().__init__(jnp.broadcast_shapes(*map(jnp.shape, (loc, scale, sound_share))))

    @property
    def mean(self) -> Array:
        """That of a sound step, if the fold is ignored."""
        return self.resolution * jnp.sinh(self.loc) * jnp.exp(self.scale**2 / 2)

    def log_prob(self, value: Array) -> Array:
        y = jnp.arcsinh(value / self.resolution)
        both = sum(jnp.exp(-(((y + side * self.loc) / self.scale) ** 2) / 2) for side in (-1, 1))
        sound = self.sound_share * both / (self.scale * np.sqrt(2 * np.pi))
        wild = self.wild_share * jnp.exp(-y / _WILD_SCALE) / _WILD_SCALE
        return safe_log(sound + wild) - jnp.log(value**2 + self.resolution**2) / 2

    def cdf(self, value: Array) -> Array:
        y, wild = jnp.arcsinh(value / self.resolution), self._wild
        sound = ndtr((y - self.loc) / self.scale) - ndtr((-y - self.loc) / self.scale)
        return (1 - wild) * sound - wild * jnp.expm1(-y / _WILD_SCALE)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        keys, shape = jax.random.split(key, 3), self.shape(sample_shape)
        sound = abs(self.loc + self.scale * jax.random.normal(keys[0], shape))
        wild = _WILD_SCALE * jax.random.exponential(keys[1], shape)
        y = jnp.where(jax.random.uniform(keys[2], shape) < self._wild, wild, sound)
        return self.resolution * jnp.sinh(y)

    @property
    def _wild(self) -> Array:
        return self.wild_share / (self.sound_share + self.wild_share)


class Censored(Distribution):
    """A length that follows `moving`, but has the shape of `error` below the `radius`."""

    pytree_data_fields = ("moving", "error", "radius")
    support = constraints.nonnegative

    def __init__(self, moving: Distribution, error: Distribution, radius: Array) -> None:
        self.moving, self.error, self.radius = moving, error, radius
        super().__init__(moving.batch_shape)

    @property
    def mean(self) -> Array:
        return self.moving.mean

    @property
    def _ratio(self) -> Array:
        return self.moving.cdf(self.radius) / jnp.maximum(self.error.cdf(self.radius), 1e-100)

    def log_prob(self, value: Array) -> Array:
        short = safe_log(self._ratio) + self.error.log_prob(value)
        return jnp.where(value < self.radius, short, self.moving.log_prob(value))

    def cdf(self, value: Array) -> Array:
        short = self._ratio * self.error.cdf(value)
        return jnp.where(value < self.radius, short, self.moving.cdf(value))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        length, grid = self.moving.sample(first, sample_shape), self.radius * _GRID
        below = self.error.cdf(grid)
        short = jnp.interp(below[-1] * jax.random.uniform(second, length.shape), below, grid)
        return jnp.where(length < self.radius, short, length)


class StraightTurn(Turn):
    """A von Mises turn about straight on or, if its `concentration` is negative, about a reversal.

    A `wild_share` of the turns are uniform. The concentration must lie within about 10 of zero.
    """

    pytree_data_fields = ("wild_share",)

    def __init__(self, concentration: Array, wild_share: Array) -> None:
        self.wild_share = wild_share
        super().__init__(jnp.zeros(jnp.shape(wild_share)), concentration)

    @property
    def width(self) -> Array:
        return (1 + abs(self.concentration)) ** -0.5

    def _density(self, cosine: Array, each: tuple = ()) -> Array:
        kappa, wild = (jnp.asarray(x)[each] for x in (self.concentration, self.wild_share))
        sound = jnp.exp(kappa * cosine) / _bessel(kappa)
        return ((1 - wild) * sound + wild) / (2 * np.pi)

    def log_prob(self, value: Array) -> Array:
        return jnp.log(self._density(jax.lax.optimization_barrier(jnp.cos(value))))

    def _between(self, miss: Array) -> Array:
        half = miss[..., None] / 2
        return (half * self._density(jnp.cos(half * (_NODES + 1)), (..., None))) @ _WEIGHTS

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        wild = jax.random.uniform(first, self.shape(sample_shape)) < self.wild_share
        kappa = jnp.where(wild, 0.0, self.concentration)
        return VonMises(np.pi * (kappa < 0), jnp.maximum(abs(kappa), 1e-6)).sample(second)


def _bessel(x: Array) -> Array:
    """I0, from its series, which is smooth where x changes sign. The scaled `i0e` is not."""
    total, square = jnp.zeros_like(x), x**2 / 4
    for factor in _BESSEL:
        total = total * square + factor
    return total
