"""Step length distributions, gamma or Weibull with zero inflation, and their default priors."""

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.scipy.special import gammaln
from numpyro.distributions import Beta, Distribution, Gamma, LogNormal, Weibull, constraints

from movezoo.models.parts.chains.base import safe_log
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.steps import has_zeros
from movezoo.models.parts.errors import InputError

_WEIBULL_SPREAD = 1.3  # a narrow Weibull's standard deviation is under this times mean / shape
_WIDEST = 50.0  # the greatest `variation`, beyond which a Weibull's scale soon underflows


class StepLength(Distribution):
    """Zero with the chance `zero_mass`, and otherwise a draw of `moving`."""

    pytree_data_fields = ("moving", "zero_mass")
    support = constraints.nonnegative

    def __init__(self, moving: Distribution, zero_mass: Array | float = 0.0) -> None:
        self.moving, self.zero_mass = moving, jnp.asarray(zero_mass)
        super().__init__(jnp.broadcast_shapes(moving.batch_shape, jnp.shape(zero_mass)))

    @property
    def mean(self) -> Array:
        return (1 - self.zero_mass) * self.moving.mean

    @property
    def variation(self) -> Array:
        """The coefficient of variation of gamma steps. For Weibull steps it is 1 / shape."""
        shape = self.moving.concentration
        return shape**-0.5 if isinstance(self.moving, Gamma) else 1 / shape

    def stretched(self, factor: Array, widening: Array, rounding: float) -> "StepLength":
        """The distribution with its mean times `factor`, and its `variation` times `widening`."""
        mean = self.moving.mean * factor
        least = rounding / mean / (1.0 if isinstance(self.moving, Gamma) else _WEIBULL_SPREAD)
        variation = jnp.clip(self.variation * widening, least, _WIDEST)
        if isinstance(self.moving, Gamma):
            return StepLength(Gamma(variation**-2, variation**-2 / mean), self.zero_mass)
        return StepLength(_weibull(mean, 1 / variation), self.zero_mass)

    def log_prob(self, value: Array) -> Array:
        moved = self.moving.log_prob(jnp.where(value > 0, value, 1.0))
        return jnp.where(value > 0, safe_log(1 - self.zero_mass) + moved, safe_log(self.zero_mass))

    def cdf(self, value: Array) -> Array:
        """The cdf, where a zero gets the midpoint of its probability mass, as residuals need."""
        moved = self.moving.cdf(jnp.where(value > 0, value, 1.0))
        zero = self.zero_mass
        return jnp.where(value > 0, zero + (1 - zero) * moved, zero / 2)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        moved = self.moving.expand(self.batch_shape).sample(first, sample_shape)
        return jnp.where(jax.random.uniform(second, moved.shape) < self.zero_mass, 0.0, moved)


def _weibull(mean: Array, shape: Array) -> Weibull:
    return Weibull(mean * jnp.exp(-gammaln(1 + 1 / shape)), shape)


def step_lengths(tracks: Tracks, states: int, steps: str = "gamma") -> StepLength:
    """Sample each state's `step_mean`, and its `step_sd` if gamma or `step_shape` if "weibull".

    Those describe the steps that are not zero. If any is, `zero_mass` is sampled too. The spread is
    held above the coordinates' rounding, which keeps the likelihood bounded when lengths repeat.
    """
    size = LogNormal(jnp.log(tracks.scales.distance), 2.0)
    return step_length(tracks, states, steps, mean_prior=size, sd_prior=size)


def step_length(
    tracks: Tracks, states: int, steps: str, mean_prior: Distribution, sd_prior: Distribution
) -> StepLength:
    """As `step_lengths`, with these priors."""
    if steps not in ("gamma", "weibull"):
        raise InputError(f"steps must be gamma or weibull, not {steps!r}.")
    rounding = tracks.scales.rounding
    with numpyro.plate("state", states):
        with about("m", example=(20.0, 400.0)):
            mean = numpyro.sample("step_mean", mean_prior)
        if steps == "gamma":
            with about("m", example=(15.0, 200.0)):
                sd = numpyro.sample("step_sd", sd_prior)
            rate = mean / jnp.maximum(sd, rounding) ** 2
            moving = Gamma(mean * rate, rate)
        else:
            with about(example=(1.3, 2.0)):
                shape = numpyro.sample("step_shape", LogNormal(0.0, 1.5))
            shape = shape / jnp.maximum(1.0, shape * rounding / (_WEIBULL_SPREAD * mean))
            moving = _weibull(mean, shape)
            with about("m"):
                numpyro.deterministic("step_sd", jnp.sqrt(moving.variance))
        if not has_zeros(tracks):
            return StepLength(moving)
        with about(example=(0.0, 0.0)):
            return StepLength(moving, numpyro.sample("zero_mass", Beta(1.0, 1.0)))
