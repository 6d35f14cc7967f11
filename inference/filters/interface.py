"""The interface of every forward filter: log likelihood, one-step terms and state sampling."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from movezoo.inference.hidden import Hidden


class Forecasts(NamedTuple):
    """The one-step forecast of each row from the rows before it."""

    log_density: Float[Array, "row"]
    states: Float[Array, "row state"]
    kalman: Float[Array, "row 2"] | None = None  # the CDF of the emission with memory, if any

    def quantiles(self, hidden: Hidden) -> Float[Array, "row part"]:
        """The predictive CDF at each continuous observation: uniform if the model is right."""
        parts: list = [jnp.zeros((len(self.states), 0))]
        for site, value in hidden.streams.values():
            if site.remembers:
                parts.append(self.kalman)
            elif (each := site.quantiles(value)) is not None:
                parts.append((self.states[..., None] * hidden.widened(each)).sum(axis=1))
        return jnp.hstack(parts)


class Sampled(NamedTuple):
    """Sampled state sequences, with the by-products of the forward pass."""

    states: Int[Array, "draw row"]
    scores: Float[Array, "row state age"]  # log densities of the emission with memory, or zeros
    forecasts: Forecasts


class Filter(Protocol):
    """A forward filter of a chain and its observations. `choice.filter_for` picks the fastest."""

    def log_likelihood(
        self,
        evidence: Array | float = 0.0,
        smoothing: Array | bool = False,
        counted: Array | bool = True,
    ) -> Array:
        """The sum of the one-step terms of the rows that are `counted`.

        `evidence` adds (row, state) log weights. With `smoothing`, the gradient with respect to
        `evidence` is each state's probability given all the data.
        """

    def one_step_terms(self) -> Float[Array, "row"]:
        """The log density of each row given those before it. They sum to the log likelihood."""

    def sample(self, key: Array, draws: int, viterbi: Array | bool = False) -> Sampled:
        """Draw state sequences given all the data, by forward filtering backward sampling.

        With `viterbi`, every draw is the most probable sequence, and the forecasts are meaningless.
        That flag may be a traced value, so that one compiled program serves both cases.
        """
