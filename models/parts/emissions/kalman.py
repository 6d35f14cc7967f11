"""Kalman filter states for an animal's position and velocity, with their forecasts and updates.

There are three kinds: isotropic, full-covariance, and a mixture for outlying fixes. Each can
`start` at a fix, `update` over a step, and `merge` mixtures by moment matching. Positions are
measured from the last fix. Batch axes come last.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr
from jaxtyping import Float

_LEAST = 1e-60
"""Added to probabilities, so that a mixture component with none still has finite moments."""


class Noise(NamedTuple):
    """The error of a fix, in square metres."""

    variance: Array  # on each axis
    ellipse: Any = None  # a covariance that adds to it: east-east, east-north, north-north
    wild_variance: Any = None  # what a wild fix adds on each axis
    wild_share: Any = None
    observed: Any = None  # false at a row that holds no fix

    def seen(self, value: Array, otherwise: Any) -> Array:
        """`value` at rows that hold a fix, and `otherwise` at the rest."""
        return value if self.observed is None else jnp.where(self.observed, value, otherwise)

    @property
    def covariance(self) -> Float[Array, "2 2 ..."]:
        """The covariance of the error of a fix that is not wild."""
        ee, en, nn = self.ellipse or (0.0, 0.0, 0.0)
        entries = jnp.broadcast_arrays(ee + self.variance, en, en, nn + self.variance)
        return jnp.stack(entries).reshape(2, 2, *entries[0].shape)


class Pull(NamedTuple):
    """Attraction to a centre. With p measured from it, p becomes keep * p + reach * v + noise."""

    keep: Array
    restoring: Array  # v gains restoring * p
    variance: Array  # of the stationary distribution of p
    shape: Any  # a covariance, as in `Noise.ellipse`, that multiplies every variance of the motion
    offset: Any  # east and north, from the centre to the last fix


class Motion(NamedTuple):
    """The state-space coefficients of a step, on each axis, for position p and velocity v.

        p += reach * v + noise,  v = decay * v + noise

    With a drift, p also gains lag * drift, and v gains (1 - decay) * drift.
    """

    reach: Array
    decay: Array
    noise_pp: Array
    noise_pv: Array
    noise_vv: Array
    velocity_variance: Array  # of the stationary distribution
    error: Noise  # of the fix at the step's end
    earlier_error: Noise  # of the fix at its start
    drift: Any = None  # east and north
    lag: Any = None
    pull: Any = None


class IsotropicState(NamedTuple):
    """A Kalman state for circular errors: the axes are independent and share their variances."""

    east: Array
    north: Array
    east_velocity: Array
    north_velocity: Array
    pp: Array
    pv: Array
    vv: Array

    @classmethod
    def start(cls, m: Motion) -> Self:
        """The state at a fix: its error is that of the position, and the velocity is stationary."""
        zero = jnp.zeros_like(m.reach)
        u, v = m.drift or (0.0, 0.0)
        values = 0.0, 0.0, u, v, m.earlier_error.variance, 0.0, m.velocity_variance
        return cls(*(zero + x for x in values))

    def redrawn(self, m: Motion) -> Self:
        """The state with the same position, and a velocity from the stationary distribution."""
        return self.start(m)._replace(east=self.east, north=self.north, pp=self.pp)

    def forecast(self, m: Motion) -> "IsotropicState":
        """The predicted state one step later, before that step's fix is observed."""
        pv = self.pv + m.reach * self.vv
        means = [
            self.east + m.reach * self.east_velocity,
            self.north + m.reach * self.north_velocity,
            m.decay * self.east_velocity,
            m.decay * self.north_velocity,
        ]
        if m.drift:
            pushes = [time * each for time in (m.lag, 1 - m.decay) for each in m.drift]
            means = [mean + push for mean, push in zip(means, pushes, strict=True)]
        pp = self.pp + m.reach * (self.pv + pv) + m.noise_pp
        return IsotropicState._make(
            [*means, pp, m.decay * pv + m.noise_pv, m.decay**2 * self.vv + m.noise_vv]
        )

    def draw(self, m: Motion, noise: Float[Array, "2"]) -> Float[Array, "2"]:
        """The next move, made from standard normal noise."""
        b = self.forecast(m)
        return jnp.stack([b.east, b.north]) + jnp.sqrt(b.pp + m.error.variance) * noise

    def update(self, m: Motion, move: Array) -> tuple["IsotropicState", Array, Array]:
        """Forecast a step and condition on `move`, whose first axis is east and north.

        Returns the new state, the move's log density, and its predictive cdf on each axis. At a row
        with no fix, the move only shifts the origin.
        """
        b = self.forecast(m)
        variance = b.pp + m.error.variance
        east, north, precision = move[0] - b.east, move[1] - b.north, m.error.seen(1 / variance, 0)
        unsure, gain = m.error.seen(m.error.variance * precision, 1), b.pv * precision
        after = IsotropicState(
            -unsure * east,
            -unsure * north,
            b.east_velocity + gain * east,
            b.north_velocity + gain * north,
            unsure * b.pp,
            unsure * b.pv,
            jnp.maximum(b.vv - gain * b.pv, 0.0),
        )
        log_density = -jnp.log(2 * jnp.pi * variance) - (east**2 + north**2) * precision / 2
        quantiles = ndtr(jnp.stack([east, north]) / jnp.sqrt(variance))
        return after, m.error.seen(log_density, 0), quantiles

    def scatter(self) -> tuple[Array, ...]:
        """What a component adds to a mixture's pp, pv and vv, if its mean deviates by `self`."""
        e, n, u, v = self[:4]
        return (e * e + n * n) / 2, (e * u + n * v) / 2, (u * u + v * v) / 2

    def merge(self, weights: Float[Array, "*new old lane"]) -> "IsotropicState":
        return _merged(self, weights)


class FullCovarianceState(NamedTuple):
    """A Kalman state with a full covariance, for error ellipses.

    Its methods are as in `IsotropicState`.
    """

    p: Float[Array, "2 ..."]
    v: Float[Array, "2 ..."]
    pp: Float[Array, "2 2 ..."]
    pv: Float[Array, "2 2 ..."]
    vv: Float[Array, "2 2 ..."]

    @classmethod
    def start(cls, m: Motion) -> Self:
        zero = jnp.zeros((2, 2, *m.reach.shape))
        if m.pull:  # the animal is also known to be within its range
            shape, error = zero + _matrix(*m.pull.shape), zero + m.earlier_error.covariance
            (ee, en), (_, nn) = m.pull.variance * shape + error
            unsure = _times(error, _matrix(nn, -en, ee) / (ee * nn - en**2))
            p, pp = -_applied(unsure, jnp.stack(m.pull.offset)), _times(unsure, shape)
            return cls(p, zero[0], m.pull.variance * pp, zero, m.velocity_variance * shape)
        v = zero[0] + (jnp.stack(m.drift) if m.drift else 0.0)
        pp = zero + m.earlier_error.covariance
        return cls(zero[0], v, pp, zero, zero + _diagonal(m.velocity_variance))

    def redrawn(self, m: Motion) -> Self:
        return self.start(m)._replace(p=self.p, pp=self.pp)

    def _pulled(self, m: Motion) -> "FullCovarianceState":
        (a, c, _, shape, offset), b, d = m.pull, m.reach, m.decay
        shape, offset, vp = _matrix(*shape), jnp.stack(offset), self.pv.swapaxes(0, 1)
        return FullCovarianceState(
            a * (self.p + offset) + b * self.v - offset,
            c * (self.p + offset) + d * self.v,
            a * a * self.pp + a * b * (self.pv + vp) + b * b * self.vv + m.noise_pp * shape,
            a * c * self.pp + a * d * self.pv + b * c * vp + b * d * self.vv + m.noise_pv * shape,
            c * c * self.pp + c * d * (self.pv + vp) + d * d * self.vv + m.noise_vv * shape,
        )

    def forecast(self, m: Motion) -> "FullCovarianceState":
        if m.pull:
            return self._pulled(m)
        p, v, pv = self.p + m.reach * self.v, m.decay * self.v, self.pv + m.reach * self.vv
        if m.drift:
            p, v = p + m.lag * jnp.stack(m.drift), v + (1 - m.decay) * jnp.stack(m.drift)
        pp = self.pp + m.reach * (self.pv.swapaxes(0, 1) + pv) + _diagonal(m.noise_pp)
        pv, vv = m.decay * pv + _diagonal(m.noise_pv), m.decay**2 * self.vv + _diagonal(m.noise_vv)
        return FullCovarianceState(p, v, pp, pv, vv)

    def draw(self, m: Motion, noise: Float[Array, "2"]) -> Float[Array, "2"]:
        b = self.forecast(m)
        (ee, en), (_, nn) = b.pp + m.error.covariance
        east = jnp.sqrt(ee) * noise[0]
        return b.p + jnp.stack([east, en / ee * east + jnp.sqrt(nn - en**2 / ee) * noise[1]])

    def update(self, m: Motion, move: Array) -> tuple["FullCovarianceState", Array, Array]:
        b, error = self.forecast(m), m.error.covariance
        (ee, en), (_, nn) = b.pp + error
        determinant = ee * nn - en**2
        precision = jnp.stack([nn, -en, -en, ee]).reshape(b.pp.shape) / determinant
        precision = m.error.seen(precision, 0)
        miss = jnp.stack([move[0] - b.p[0], move[1] - b.p[1]])
        unsure = m.error.seen(_times(error, precision), _diagonal(jnp.ones_like(ee)))
        gain = _times(b.pv.swapaxes(0, 1), precision)
        pp, vv = _times(unsure, b.pp), b.vv - _times(gain, b.pv)
        after = FullCovarianceState(
            -_applied(unsure, miss),
            b.v + _applied(gain, miss),
            (pp + pp.swapaxes(0, 1)) / 2,
            _times(unsure, b.pv),
            (vv + vv.swapaxes(0, 1)) / 2,
        )
        distance = (miss * _applied(precision, miss)).sum(axis=0)
        log_density = -jnp.log(2 * jnp.pi) - (jnp.log(determinant) + distance) / 2
        return after, m.error.seen(log_density, 0), ndtr(miss / jnp.sqrt(jnp.stack([ee, nn])))

    def scatter(self) -> tuple[Array, ...]:
        return self.p[:, None] * self.p, self.p[:, None] * self.v, self.v[:, None] * self.v

    def merge(self, weights: Float[Array, "*new old lane"]) -> "FullCovarianceState":
        return _merged(self, weights)


def _merged(parts: Any, weights: Float[Array, "*new old lane"]) -> Any:
    """The one Gaussian with the moments of a mixture, whose components lie on the axis `old`."""
    means = [(x * weights).sum(axis=-2) for x in parts[:-3]]
    apart = [x - mean[..., None, :] for x, mean in zip(parts, means, strict=False)]
    scatter = parts._make([*apart, *parts[-3:]]).scatter()
    spreads = [((a + b) * weights).sum(axis=-2) for a, b in zip(parts[-3:], scatter, strict=True)]
    return parts._make(means + spreads)


def _matrix(ee: Array, en: Array, nn: Array) -> Array:
    return jnp.stack([ee, en, en, nn]).reshape(2, 2, *ee.shape)


def _diagonal(x: Array) -> Array:
    return jnp.eye(2).reshape(2, 2, *(1,) * x.ndim) * x


def _applied(matrix: Array, vector: Array) -> Array:
    return matrix[:, 0] * vector[0] + matrix[:, 1] * vector[1]


def _times(left: Array, right: Array) -> Array:
    return _applied(left[:, :, None], right)  # XLA's own product is slow on matrices this small


class MixtureState(NamedTuple):
    """A mixture of two Kalman states: one given that the last fix was sound, one that it was wild.

    Only the next fix can tell a wild fix from a real move, so both components are kept until it is
    observed. Of the four that result, those that differ only in the earlier fix are then merged by
    moment matching.
    """

    given: Any  # a Kalman state with a leading axis of two: sound, then wild
    chance: Float[Array, "2 ..."]

    @classmethod
    def start(cls, m: Motion) -> Self:
        errors, chance = _either(m.earlier_error)
        given = jax.vmap(lambda error: start(m._replace(earlier_error=error)))(errors)
        return cls(given, chance + jnp.zeros_like(m.reach))

    def redrawn(self, m: Motion) -> Self:
        return self._replace(given=jax.vmap(lambda each: each.redrawn(m))(self.given))

    def update(self, m: Motion, move: Array) -> tuple["MixtureState", Array, Array]:
        def seen_with(error: Noise) -> tuple:
            return jax.vmap(lambda old: old.update(m._replace(error=error), move))(self.given)

        errors, chance = _either(m.error)
        after, log_densities, quantiles = jax.vmap(seen_with)(errors)  # (new, old, ...)
        # A row with no fix says nothing about the last fix, so the two components are not mixed.
        prior = m.error.seen(chance[:, None], _diagonal(jnp.ones_like(chance[0]))) * self.chance
        top = jax.lax.stop_gradient(log_densities.max(axis=(0, 1)))
        weights = prior * jnp.exp(log_densities - top) + _LEAST
        new = weights[:, 0] + weights[:, 1]
        total, given = new[0] + new[1], jax.vmap(_blended)(after, weights[:, 1] / new)
        quantile = (prior[:, :, None] * quantiles).sum(axis=(0, 1))
        return MixtureState(given, new / total), top + jnp.log(total), quantile

    def merge(self, weights: Float[Array, "*new old lane"]) -> "MixtureState":
        weights = weights * (self.chance + _LEAST)
        chance = weights.sum(axis=-2)
        given = jax.vmap(_merged)(self.given, weights * (1 / chance)[..., None, :])
        return MixtureState(given, chance)


def _either(error: Noise) -> tuple[Noise, Array]:
    """The errors of a sound fix and of a wild one, along a new first axis, and their chances."""
    sound = Noise(error.variance, error.ellipse, observed=error.observed)
    wild = sound._replace(variance=error.variance + error.wild_variance)
    both = jax.tree.map(lambda *x: jnp.stack(jnp.broadcast_arrays(*x)), sound, wild)
    return both, jnp.stack([1 - error.wild_share, error.wild_share])


def _blended(pair: Any, share: Array) -> Any:
    """Merge two Gaussians on the first axis by moment matching. The second has weight `share`."""

    def weighted(x: Array, weights: Array) -> Array:  # its gradient compiles better than indexing
        return (jnp.expand_dims(weights, range(1, 1 + x.ndim - weights.ndim)) * x).sum(axis=0)

    apart = pair._make(weighted(x, jnp.array([-1.0, 1.0])) for x in pair)
    mean = [weighted(x, jnp.stack([1 - share, share])) for x in pair]
    spreads = [a + share * (1 - share) * b for a, b in zip(mean[-3:], apart.scatter(), strict=True)]
    return pair._make(mean[:-3] + spreads)


type KalmanState = IsotropicState | FullCovarianceState | MixtureState


def start(m: Any) -> Any:
    """The Kalman state at a step's first fix, of the simplest kind that its errors allow.

    The coefficients of an emission that is not of movement have a start of their own.
    """
    if not isinstance(m, Motion):
        return m.start()
    if m.earlier_error.wild_share is not None:
        return MixtureState.start(m)
    full = m.earlier_error.ellipse or m.pull
    return FullCovarianceState.start(m) if full else IsotropicState.start(m)
