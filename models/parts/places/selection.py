"""The factor by which selection of habitat changes the density of a step."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts.emissions.step_lengths import StepLength
from movezoo.models.parts.emissions.turns import Turn

USED = "habitat_used"
"""The name of the site, which observes only that each step ended where it did."""


class Points(NamedTuple):
    """Points where each step could have ended. Arrays are (row, point) unless they say so."""

    length: Any  # metres from the step's start
    log_length: Any
    ahead: Any  # the cosine of the turn to the point, or 0 if the step has no heading before it
    left: Any  # the sine, likewise
    log_weight: Any  # minus the log density of the proposal; very low where the map has no data
    terms: Any  # a tuple: each term of the formula at the point, less that at the step's end
    used: Any  # (row,) 1 where the step's selection is scored, and else NaN


class Selected(Distribution):
    """The (row, state) log of w(end) / E[w(point)], where w is the habitat's weight.

    The mean is over the points that the state's movement reaches, so a step's density times this
    factor still integrates to one.
    """

    pytree_data_fields = ("log_factor",)
    support = constraints.boolean

    def __init__(self, log_factor: Float[Array, "row state"]) -> None:
        self.log_factor = log_factor
        super().__init__(jnp.shape(log_factor))

    @classmethod
    def of(cls, points: Points, lengths: StepLength, turns: Turn, selection: Array) -> Self:
        """Take the mean by self-normalised importance sampling, for gamma and von Mises steps.

        `selection` is (state, term), or (row, state, term) if it differs between rows.
        """

        def linear(*pairs: tuple[Array, Array]) -> Float[Array, "row state point"]:
            return sum((a[..., None] * x[:, None] for a, x in pairs), jnp.zeros(()))

        gamma, kappa = lengths.moving, turns.concentration
        movement = points.log_weight[:, None] + linear(
            (gamma.concentration - 1, points.log_length),
            (-gamma.rate, points.length),
            (kappa * jnp.cos(turns.loc), points.ahead),
            (kappa * jnp.sin(turns.loc), points.left),
        )
        habitat = linear(*zip(jnp.moveaxis(selection, -1, 0), points.terms, strict=True))
        return cls(_log_sum(movement) - _log_sum(movement + habitat))

    def log_prob(self, value: Array) -> Array:
        return self.log_factor + jnp.zeros(jnp.shape(value))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.ones(self.shape(sample_shape))


def _log_sum(x: Array) -> Array:
    top = lax.stop_gradient(x.max(axis=-1))
    return top + jnp.log(jnp.exp(x - top[..., None]).sum(axis=-1))
