"""The survival function of any dwell distribution, tabulated from its `log_prob` alone.

Quadrature on a grid in log time stays finite, smooth and twice differentiable for every family,
where the incomplete gamma function is slow and `log1p(-cdf)` underflows.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp
from jaxtyping import Float
from numpyro.distributions import Distribution

_PANELS = 2048
# Wider panels on either side, in log time, integrate the mass that lies outside the grid.
_BELOW = np.linspace(-40.0, 0.0, 41)[:-1]
_ABOVE = np.linspace(0.0, 32.0, 129)[1:]
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_LOG_NOTHING = -1e12


class Curve(NamedTuple):
    """An increasing function of time for each state, as a cubic spline on a grid in log time."""

    low: Float[Array, ""]
    width: Float[Array, ""]
    pieces: Float[Array, "panel 4 state"]

    @classmethod
    def through(cls, log_time: Array, value: Array, slope: Array) -> Self:
        """Hermite interpolation, kept monotone by limiting slopes to three times the secant."""
        width = (log_time[-1] - log_time[0]) / _PANELS
        rise = jnp.maximum(value[1:] - value[:-1], 0.0)
        left, right = (jnp.minimum(s * width, 3 * rise) for s in (slope[:-1], slope[1:]))
        pieces = [value[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise]
        return cls(log_time[0], width, jnp.stack(pieces, axis=1))

    def __call__(self, time: Float[Array, "*shape"]) -> Float[Array, "*shape state"]:
        """The function at `time`; 0 at times below the grid, negative ones included."""
        place = (jnp.log(jnp.maximum(time, 1e-30)) - self.low) / self.width
        panel = jnp.clip(place.astype(jnp.int32), 0, _PANELS - 1)
        # The barrier stops XLA from taking the logarithm again for each state.
        panel, place = lax.optimization_barrier((panel, place))
        x = jnp.clip(place - panel, 0.0, 1.0)[..., None]
        found = cubic(self.pieces.at[panel].get(mode="promise_in_bounds"), x)
        return jnp.where(place[..., None] > 0, found, 0.0)

    def stretched(self, time: Float[Array, "*shape"], stretch: Array | None) -> Array:
        """The function at `time` divided by each state's (*shape, state) `stretch`, if given."""
        if stretch is None:
            return self(time)
        own = (self._replace(pieces=self.pieces[..., k, None]) for k in range(self.pieces.shape[2]))
        times = jnp.broadcast_to(time[..., None] / stretch, (*time.shape, self.pieces.shape[2]))
        return jnp.concatenate([curve(times[..., k]) for k, curve in enumerate(own)], axis=-1)


@jax.custom_jvp
def cubic(factors: Float[Array, "*shape 4 state"], x: Float[Array, "*shape 1"]) -> Array:
    """Evaluate a cubic. Its derivative in `factors` is one product, which XLA fuses into a loop."""
    a, b, c, d = jnp.unstack(factors, axis=-2)
    return a + x * (b + x * (c + x * d))


cubic.defjvps(
    lambda change, _, factors, x: (change * jnp.stack([x**0, x, x**2, x**3], axis=-2)).sum(axis=-2),
    lambda change, _, f, x: change * (f[..., 1, :] + x * (2 * f[..., 2, :] + 3 * x * f[..., 3, :])),
)


class Survival(NamedTuple):
    """Cumulative hazards, -log S, of a bout that lasts `shortest` plus a draw from `dwell`."""

    shortest: Float[Array, ""]
    excess_mean: Float[Array, "state"]
    excess: Curve
    excess_under_way: Curve

    @classmethod
    def tabulate(cls, dwell: Distribution, shortest: Array, low: Array, high: Array) -> Self:
        """Tabulate `dwell`, whose batch is the states, for times from `low` to `high`."""
        grid = jnp.linspace(jnp.log(low), jnp.log(high), _PANELS + 1)
        edges = jnp.concatenate([grid[0] + _BELOW, grid, grid[-1] + _ABOVE])[:, None]
        half = jnp.diff(edges, axis=0) / 2
        offset = half * (1 + _POINTS[:, None, None])  # (point, panel, 1)
        log_mass = _log_density(dwell, edges[:-1] + offset) + jnp.log(
            half * _WEIGHTS[:, None, None]
        )
        log_panel = logsumexp(log_mass, axis=0)
        log_moment = logsumexp(log_mass + edges[:-1] + jnp.log(jnp.expm1(offset)), axis=0)
        log_width = edges[:-1] + jnp.log(jnp.expm1(2 * half))

        # S and its integral are summed from the right, so every term is positive.
        log_s = _from_the_right(log_panel)
        later = jnp.pad(log_s[1:], ((0, 1), (0, 0)), constant_values=_LOG_NOTHING)
        log_area = _from_the_right(jnp.logaddexp(log_moment, log_width + later))
        log_mean = log_area[0]
        on_grid = slice(len(_BELOW), len(_BELOW) + len(grid))
        log_s, log_area = log_s[on_grid], log_area[on_grid]

        # While S is near 1, only a sum from the left gives 1 - S precisely.
        ended = jnp.cumsum(jnp.exp(log_panel), axis=0)[on_grid.start - 1 : on_grid.stop - 1]
        hazard = jnp.where(ended < 1e-4, -jnp.log1p(-jnp.minimum(ended, 1e-3)), -log_s)
        log_slopes = _log_density(dwell, grid[:, None]) - log_s, grid[:, None] + log_s - log_area
        slope, slope_under_way = (jnp.exp(jnp.minimum(x, 50.0)) for x in log_slopes)
        return cls(
            shortest,
            jnp.exp(log_mean),
            Curve.through(grid, hazard, slope),
            Curve.through(grid, log_mean - log_area, slope_under_way),
        )

    @property
    def mean(self) -> Float[Array, "state"]:
        return self.stretched_mean(None)

    def stretched_mean(self, stretch: Array | None) -> Array:
        """The mean dwell time. In all methods, `stretch` multiplies the draw from `dwell`."""
        return self.shortest + self.excess_mean * (1.0 if stretch is None else stretch)

    def whole(self, age: Float[Array, "*shape"], stretch: Array | None = None) -> Array:
        """(*shape, state) -log of the chance that a bout lasts longer than `age`."""
        return self.excess.stretched(age - self.shortest, stretch)

    def under_way(self, age: Float[Array, "*shape"], stretch: Array | None = None) -> Array:
        """As `whole`, for the residual dwell time of a bout in progress at a random moment."""
        early = jnp.minimum(age, self.shortest)[..., None] / self.stretched_mean(stretch)
        return self.excess_under_way.stretched(age - self.shortest, stretch) - jnp.log1p(-early)


def _from_the_right(logs: Float[Array, "panel state"]) -> Array:
    """The log of the sum of each term and all later ones.

    Where that underflows, the terms fall so fast that the first is nearly all of it.
    """
    sums = lax.cumsum(jnp.exp(logs), reverse=True)
    return jnp.where(sums > 1e-280, jnp.log(jnp.maximum(sums, 1e-280)), logs)


def _log_density(dwell: Distribution, log_time: Array) -> Array:
    """The log density of log time. It is floored where it underflows, to keep gradients finite."""
    time = jnp.exp(log_time)
    dwell_value = lax.stop_gradient(dwell)
    usable = dwell_value.log_prob(time) > _LOG_NOTHING
    log_prob = dwell.log_prob(jnp.where(usable, time, dwell_value.mean))
    return jnp.where(usable, log_prob + log_time, _LOG_NOTHING)
