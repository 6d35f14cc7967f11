"""Turning angle distributions, von Mises and wrapped Cauchy, and their default priors."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy.special import i0e, i1e
from numpyro.distributions import Beta, Distribution, LogNormal, Uniform, VonMises, constraints

from movezoo.models.parts.caution import Caution
from movezoo.models.parts.circular import Circular, wrapped
from movezoo.models.parts.declare import about
from movezoo.models.parts.errors import InputError

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_NARROWEST = 0.003  # radians
_TINY = 1e-12


class Turn(Distribution):
    """A distribution of angles from -pi to pi, symmetric about `loc`, which may be any number."""

    pytree_data_fields: tuple[str, ...] = ("loc", "concentration")
    support = constraints.circular

    def __init__(self, loc: Array, concentration: Array) -> None:
        self.loc, self.concentration = loc, concentration
        super().__init__(jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(concentration)))

    @property
    def width(self) -> Array:
        """Roughly the typical deviation from `loc` in radians, if that is small."""
        raise NotImplementedError

    @property
    def mean_cosine(self) -> Array:
        """The mean cosine of the turn: 1 if the animal goes straight on, and -1 if it reverses."""
        raise NotImplementedError

    @property
    def sharpness(self) -> Array:
        """The concentration on a scale from 0 that is linear at first, and then logarithmic."""
        raise NotImplementedError

    @classmethod
    def of_sharpness(cls, loc: Array, sharpness: Array) -> Self:
        """The distribution with this `loc` and `sharpness`."""
        raise NotImplementedError

    def loosened(self, factor: Array) -> Self:
        """The distribution with sinh(`sharpness`), a von Mises concentration, times `factor`."""
        return self.of_sharpness(self.loc, jnp.arcsinh(jnp.sinh(self.sharpness) * factor))

    def straightened(self, shift: Array) -> Self:
        """Add `shift` to the forward component of the vector of length `sharpness` towards `loc`.

        This lets turns pass smoothly from reversals, through uniform, to going straight on.
        """
        ahead = self.sharpness * jnp.cos(self.loc) + shift
        left = self.sharpness * jnp.sin(self.loc)
        ahead = jnp.where(jnp.hypot(ahead, left) > _TINY, ahead, _TINY)  # zero has no gradient
        return self.of_sharpness(jnp.arctan2(left, ahead), jnp.hypot(ahead, left))

    def _between(self, miss: Array) -> Array:
        """The probability between `loc` and a deviation `miss`, from -pi to pi, with its sign."""
        raise NotImplementedError

    def _cosine(self, value: Array) -> Array:
        """cos(value - loc), expanded so that no cosine is taken for each pair of row and state."""
        row, state = jax.lax.optimization_barrier(
            [(jnp.cos(x), jnp.sin(x)) for x in (value, self.loc)]
        )
        return row[0] * state[0] + row[1] * state[1]

    def cdf(self, value: Array) -> Array:
        """The cdf from -pi whatever `loc` is, so that the cdfs of different states can be mixed.

        A full reversal, which rounded positions often give, is at both ends and so gets NaN.
        """

        def wound(miss: Array) -> Array:
            return self._between(wrapped(miss)) + jnp.round((miss - wrapped(miss)) / (2 * np.pi))

        share = wound(value - self.loc) - wound(-np.pi - self.loc)
        return jnp.where(abs(value) < np.pi - 1e-4, share, jnp.nan)

    def cautions(self, _: float) -> list[Caution]:
        """Warn of each state whose turning angles hardly vary."""
        widths = np.broadcast_to(self.width, self.batch_shape).reshape(-1, *self.batch_shape[-1:])
        return [
            Caution(
                "narrow_turns",
                f"In state {k + 1} the turning angles hardly vary, as when positions are "
                "interpolated or coarsely rounded.",
                "That state may be an artefact: use only measured fixes, or fewer of them.",
            )
            for k in np.flatnonzero(np.median(widths, axis=0) < _NARROWEST)
        ]


class VonMisesTurn(Turn):
    """A von Mises turning angle. Its `concentration` is 0 or more."""

    @property
    def width(self) -> Array:
        return self.concentration**-0.5

    @property
    def mean_cosine(self) -> Array:
        return jnp.cos(self.loc) * i1e(self.concentration) / i0e(self.concentration)

    @property
    def sharpness(self) -> Array:
        return jnp.arcsinh(self.concentration)

    @classmethod
    def of_sharpness(cls, loc: Array, sharpness: Array) -> Self:
        return cls(loc, jnp.sinh(sharpness))

    def log_prob(self, value: Array) -> Array:
        kappa = self.concentration
        return kappa * (self._cosine(value) - 1) - jnp.log(2 * np.pi * i0e(kappa))

    def _between(self, miss: Array) -> Array:
        """Integrate by quadrature, where the density exceeds exp(-25) of its peak."""
        kappa = self.concentration
        reach = jnp.arccos(jnp.maximum(1 - 25 / kappa, -1.0))
        half = jnp.clip(miss, -reach, reach)[..., None] / 2
        heights = jnp.exp(jnp.asarray(kappa)[..., None] * (jnp.cos(half * (_NODES + 1)) - 1))
        return (half * heights) @ _WEIGHTS / (2 * np.pi * i0e(kappa))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return VonMises(self.loc, self.concentration).sample(key, sample_shape)


class WrappedCauchyTurn(Turn):
    """A wrapped Cauchy turning angle. Its `concentration`, 0 to 1, is the mean cos(turn - loc)."""

    @property
    def width(self) -> Array:
        return (1 - self.concentration) / (1 + self.concentration) * 2

    @property
    def mean_cosine(self) -> Array:
        return jnp.cos(self.loc) * self.concentration

    @property
    def sharpness(self) -> Array:
        return 2 * jnp.arctanh(self.concentration)

    @classmethod
    def of_sharpness(cls, loc: Array, sharpness: Array) -> Self:
        return cls(loc, jnp.tanh(sharpness / 2))

    def log_prob(self, value: Array) -> Array:
        rho = self.concentration
        apart = (1 - rho) ** 2 + 2 * rho * jnp.maximum(1 - self._cosine(value), 0.0)
        return jnp.log((1 - rho**2) / (2 * np.pi)) - jnp.log(apart)

    def _between(self, miss: Array) -> Array:
        return jnp.arctan(2 * jnp.tan(miss / 2) / self.width) / np.pi

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        slope = jax.random.cauchy(key, self.shape(sample_shape))
        return wrapped(self.loc + 2 * jnp.arctan(slope * self.width / 2))


def turning_angles(states: int, angles: str = "von_mises") -> Turn:
    """Sample each state's `angle_mean` and `angle_concentration`.

    `angles` is "von_mises" or "wrapped_cauchy".
    """
    return turning_angle(states, angles, Uniform(-np.pi, np.pi), LogNormal(0.0, 2.0))


def turning_angle(
    states: int, angles: str, mean_prior: Distribution, kappa_prior: Distribution
) -> Turn:
    """As `turning_angles`, with these priors for the mean and a von Mises concentration."""
    families = {
        "von_mises": (VonMisesTurn, kappa_prior, (0.8, 4.0)),
        "wrapped_cauchy": (WrappedCauchyTurn, Beta(1.0, 1.0), (0.4, 0.8)),
    }
    if angles not in families:
        raise InputError(f"angles must be {' or '.join(families)}, not {angles!r}.")
    family, prior, example = families[angles]
    with numpyro.plate("state", states):
        with about("rad", example=(3.0, 0.0)):
            mean = numpyro.sample("angle_mean", Circular(mean_prior))
        with about(example=example):
            return family(mean, numpyro.sample("angle_concentration", prior))
