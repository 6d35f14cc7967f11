"""A left-censored log-normal distribution, for measurements recorded as zero below a limit."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtr
from numpyro.distributions import Distribution, LogNormal, constraints


class CensoredLogNormal(Distribution):
    """LogNormal(`mu`, `sigma`), with every value below `least` recorded as 0."""

    pytree_data_fields = ("mu", "sigma", "least")
    support = constraints.nonnegative

    def __init__(self, mu: Array, sigma: Array, least: Array) -> None:
        self.mu, self.sigma, self.least = mu, sigma, least
        super().__init__(jnp.broadcast_shapes(jnp.shape(mu), jnp.shape(sigma)))

    @property
    def mean(self) -> Array:
        """The mean before censoring."""
        return jnp.exp(self.mu + self.sigma**2 / 2)

    def _log(self, value: Array) -> Array:
        """The log of the value, or of the limit for a zero. It is finite, so no gradient is NaN."""
        return jnp.log(jnp.where(value > 0, value, jnp.maximum(self.least, 1e-30)))

    def log_prob(self, value: Array) -> Array:
        log = self._log(value)
        z = (log - self.mu) / self.sigma
        density = -(z**2 + jnp.log(2 * jnp.pi)) / 2 - jnp.log(self.sigma) - log
        return jnp.where(value > 0, density, log_ndtr(z))

    def cdf(self, value: Array) -> Array:
        """The cdf, where a zero gets the midpoint of its probability mass, as residuals need."""
        return ndtr((self._log(value) - self.mu) / self.sigma) * jnp.where(value > 0, 1.0, 0.5)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        value = LogNormal(self.mu, self.sigma).sample(key, sample_shape)
        return jnp.where(value < self.least, 0.0, value)
