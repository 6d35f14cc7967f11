"""A linear Gaussian state-space emission, whose latent vector carries across switches of state.

x[t] = transition @ x[t - 1] + drift + Normal(0, noise)
y[t] = observation @ x[t] + offset + Normal(0, error**2)
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr
from jaxtyping import Float, Int
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import Path
from movezoo.models.parts.errors import InputError

# Each parameter's own axes: d for the latent vector, and m for the observed columns.
_AXES = {
    "transition": "dd",
    "noise": "dd",
    "observation": "md",
    "error": "m",
    "drift": "d",
    "offset": "m",
    "initial_mean": "d",
    "initial_covariance": "dd",
}


class Coefficients(NamedTuple):
    """The parameters for the filters: nested lists by their own axes, of (state, row) arrays."""

    transition: Any
    noise: Any
    observation: Any
    error: Any
    drift: Any
    offset: Any
    initial_mean: Any
    initial_covariance: Any

    def motion(self, minutes: Array) -> "Coefficients":
        """The coefficients of each step, which are given whatever its duration."""
        return self

    def start(self) -> "GaussianState":
        return GaussianState(jnp.array(self.initial_mean), jnp.array(self.initial_covariance))


class GaussianState(NamedTuple):
    """A Kalman filter's state. Batch axes come last."""

    mean: Float[Array, "d ..."]
    covariance: Float[Array, "d d ..."]

    def update(self, given: Coefficients, seen: Array) -> tuple["GaussianState", Array, Array]:
        """Forecast a row, and condition on its columns in turn. NaN is missing.

        Returns the new state, the row's log density, and each column's cdf given those before it.
        """
        a, q, h, error, drift, offset = map(jnp.array, given[:6])
        mean = (a * self.mean).sum(axis=1) + drift
        moved = (a[:, :, None] * self.covariance).sum(axis=1)
        covariance = (moved[:, None] * a).sum(axis=2) + q
        log_density, quantiles = jnp.zeros(()), []
        for weights, sd, shift, value in zip(h, error, offset, seen, strict=True):
            present, cross = ~jnp.isnan(value), (covariance * weights).sum(axis=1)
            variance = (weights * cross).sum(axis=0) + sd**2
            miss = jnp.nan_to_num(value) - (weights * mean).sum(axis=0) - shift
            gain = present * cross / variance
            mean, covariance = mean + gain * miss, covariance - gain[:, None] * cross
            log_density -= present * (jnp.log(2 * jnp.pi * variance) + miss**2 / variance) / 2
            quantiles.append(jnp.where(present, ndtr(miss / jnp.sqrt(variance)), jnp.nan))
        covariance = (covariance + covariance.swapaxes(0, 1)) / 2
        return GaussianState(mean, covariance), log_density, jnp.stack(quantiles)

    def merge(self, weights: Float[Array, "*new old lane"]) -> "GaussianState":
        """The one Gaussian with the moments of a mixture, whose components lie along `old`."""
        mean = (self.mean * weights).sum(axis=-2)
        apart = self.mean - mean[..., None, :]
        return GaussianState(mean, ((self.covariance + apart[:, None] * apart) * weights).sum(-2))


class LinearGaussian(Distribution):
    """An emission for `Switching`: (row, m) observations of a latent vector of length d.

        x[t] = transition @ x[t - 1] + drift + Normal(0, noise)
        y[t] = observation @ x[t] + offset + Normal(0, error**2)

    Each parameter may have leading axes (state,), (row, state) or (row, 1).

    Args:
        transition: (d, d).
        noise: (d, d) a covariance.
        observation: (m, d).
        error: (m,) the standard deviations of the columns' independent errors.
        initial_mean: (d,) that of the latent vector one step before each burst.
        initial_covariance: (d, d) likewise.
        drift: (d,).
        offset: (m,).
    """

    support = constraints.real_matrix
    pytree_data_fields = tuple(_AXES)
    velocity, carries, wild_share = "carry", True, None
    anchored = False

    def __init__(
        self,
        transition: Array,
        noise: Array,
        observation: Array,
        error: Array,
        initial_mean: Array,
        initial_covariance: Array,
        *,
        drift: Array | float = 0.0,
        offset: Array | float = 0.0,
    ) -> None:
        given = (
            transition,
            noise,
            observation,
            error,
            drift,
            offset,
            initial_mean,
            initial_covariance,
        )
        if jnp.ndim(observation) < 2:
            raise InputError("LinearGaussian's observation must be a matrix of shape (m, d).")
        sizes, batches = dict(zip("md", jnp.shape(observation)[-2:], strict=True)), []
        for (name, axes), value in zip(_AXES.items(), given, strict=True):
            own, value = tuple(sizes[axis] for axis in axes), jnp.asarray(value, float)
            value = jnp.full(own, value) if not value.ndim and math.prod(own) == own[0] else value
            if value.shape[-len(own) :] != own or value.ndim > len(own) + 2:
                raise InputError(
                    f"LinearGaussian's {name} has shape {value.shape}. It must be {own}, after any "
                    "axes of rows and states."
                )
            setattr(self, name, value)
            batches.append(value.shape[: -len(own)])
        super().__init__(jnp.broadcast_shapes(*batches), (0, sizes["m"]))

    def process(self, states: int) -> Coefficients:
        """The parameters, laid out for the filters."""

        def laid(x: Array, axes: int) -> Any:
            if axes:
                return [laid(each, axes - 1) for each in jnp.moveaxis(x, -axes, 0)]
            x = jnp.atleast_2d(x).T
            return jnp.broadcast_to(x, (states, x.shape[1]))

        return Coefficients(**{k: laid(getattr(self, k), len(axes)) for k, axes in _AXES.items()})

    def size(self, minutes: Array) -> Float[Array, "state"]:
        """The first column's forecast plus its standard deviation, which orders the states."""
        h, start = self.observation[..., 0, :], self.initial_mean[..., None, :]
        mean = (h * ((self.transition * start).sum(-1) + self.drift)).sum(-1) + self.offset[..., 0]
        variance = (h[..., None] * self.noise * h[..., None, :]).sum((-2, -1))
        return jnp.atleast_2d(mean + jnp.sqrt(variance + self.error[..., 0] ** 2)).mean(axis=0)

    @staticmethod
    def moves(values: Float[Array, "row m"], clock: Clock) -> Float[Array, "row m"]:
        """What the filter observes, which is NaN in the rows that are not scored."""
        return jnp.where(clock.step[:, None] > 0, values, jnp.nan)

    def entering(self, state: GaussianState, now: Coefficients, _: Array, afresh: Array) -> Any:
        """The Kalman state before a row, which is the initial one where `afresh` is true."""
        return jax.tree.map(partial(jnp.where, afresh), now.start(), state)

    def _along(self, states: Int[Array, "row"]) -> Coefficients:
        def own(x: Array) -> Array:
            return jnp.take_along_axis(x, (states % len(x))[None], axis=0)[0]

        return jax.tree.map(own, self.process((self.batch_shape or (1,))[-1]))

    def follow(self, states: Int[Array, "row"], clock: Clock, moves: Array) -> Path:
        """Filter along one sequence of states. The path's positions are the filtered means."""

        def step(state: GaussianState, row: tuple) -> tuple[GaussianState, Path]:
            now, seen, opens = row
            state, log_density, _ = self.entering(state, now, opens, opens).update(now, seen)
            return state, Path(log_density, state.mean)

        rows = self._along(states)
        first = jax.tree.map(lambda x: x[0], rows).start()
        return lax.scan(step, first, (rows, moves, clock.opens))[1]

    def walk(self, states: Int[Array, "row"], clock: Clock, key: Array) -> Float[Array, "row m"]:
        """Draw observations along one sequence of states."""
        rows = Coefficients(*(jnp.moveaxis(jnp.array(x), -1, 0) for x in self._along(states)))
        keys, normal = (
            jax.random.split(key, 3),
            partial(jax.random.multivariate_normal, method="svd"),
        )
        first = normal(keys[0], rows.initial_mean, rows.initial_covariance)
        shocks = normal(keys[1], rows.drift, rows.noise)

        def step(x: Array, row: tuple) -> tuple[Array, Array]:
            transition, shock, first, opens = row
            return (transition @ jnp.where(opens, first, x) + shock,) * 2

        latent = lax.scan(step, first[0], (rows.transition, shocks, first, clock.opens))[1]
        errors = rows.error * jax.random.normal(keys[2], rows.error.shape)
        return (rows.observation * latent[:, None]).sum(axis=-1) + rows.offset + errors
