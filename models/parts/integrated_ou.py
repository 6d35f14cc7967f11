"""Movement whose velocity is an Ornstein-Uhlenbeck process, seen with location error."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.errors import InputError


class Motion(NamedTuple):
    """What a step does, on each axis: p += reach * v + noise, v = decay * v + noise."""

    reach: Array
    decay: Array
    noise_pp: Array
    noise_pv: Array
    noise_vv: Array
    velocity_variance: Array  # in equilibrium
    error_variance: Array


class Belief(NamedTuple):
    """A Gaussian over position, measured from the last fix, and velocity. Axes share variances."""

    east: Array
    north: Array
    east_velocity: Array
    north_velocity: Array
    pp: Array
    pv: Array
    vv: Array


class Path(NamedTuple):
    """What following one sequence of states gives for each row."""

    log_density: Float[Array, "row"]
    positions: Float[Array, "row 2"]


class IntegratedOU(Distribution):
    """The integrated OU process in the plane (Johnson et al. 2008), as a Kalman filter.

    Inside `Switching`, its parameters are batched over states. Alone, it takes a `clock` and is a
    distribution over (fixes, 2) positions, given each burst's first fix.

    Args:
        tau: minutes over which velocity stays correlated.
        sigma: in the long run, squared displacement on each axis grows by sigma**2 a minute.
        error: standard deviation of a fix's error on each axis, in metres.
        clock: the timing of the fixes, when used alone.
        velocity: at a switch, "reset" starts afresh from the last fix, and "carry" keeps the
            position and velocity.
        rounding: standard deviation of the coordinates' rounding. It adds to the error, which
            keeps the likelihood bounded when positions repeat.
    """

    arg_constraints = dict.fromkeys(("tau", "sigma"), constraints.positive)
    support = constraints.real_matrix
    pytree_data_fields = ("tau", "sigma", "error", "rounding", "clock")
    pytree_aux_fields = ("carries",)

    def __init__(
        self,
        tau: Array,
        sigma: Array,
        error: Array,
        clock: Clock | None = None,
        *,
        velocity: str = "reset",
        rounding: float = 0.0,
    ) -> None:
        if velocity not in ("reset", "carry"):
            raise InputError(f"velocity must be reset or carry, not {velocity!r}.")
        self.tau, self.sigma, self.error = jnp.broadcast_arrays(
            *map(jnp.asarray, (tau, sigma, error))
        )
        self.clock, self.rounding, self.carries = clock, rounding, velocity == "carry"
        super().__init__(self.tau.shape, (0 if clock is None else len(clock.step), 2))

    def over(self, states: int) -> "IntegratedOU":
        """The same process with one of each parameter for each state."""
        tau, sigma, error = (
            jnp.broadcast_to(x, states) for x in (self.tau, self.sigma, self.error)
        )
        velocity = "carry" if self.carries else "reset"
        return IntegratedOU(tau, sigma, error, velocity=velocity, rounding=self.rounding)

    @property
    def speed(self) -> Array:
        """Mean speed in metres a minute: the mean of a Rayleigh distribution."""
        return self.sigma * jnp.sqrt(jnp.pi / (4 * self.tau))

    def size(self, minutes: Array) -> Array:
        """The variance of the distance covered in a step, which puts states in order."""
        motion = self.motion(minutes)
        return motion.noise_pp + motion.reach**2 * motion.velocity_variance

    def motion(self, minutes: Float[Array, "*row"]) -> Motion:
        """The exact effect of steps of these lengths, as (*batch, *row) arrays."""
        tau, sigma, error = (
            x.reshape(x.shape + (1,) * jnp.ndim(minutes))
            for x in (self.tau, self.sigma, self.error)
        )
        x = minutes / tau
        lost = -jnp.expm1(-x)
        small = jnp.minimum(x, 0.01)  # below this the closed form cancels
        series = small**3 * (
            1 / 3 - small * (1 / 4 - small * (7 / 60 - small * (1 / 24 - small / 81.3)))
        )
        spread = jnp.where(x < 0.01, series, x - lost - lost**2 / 2)
        velocity_variance = sigma**2 / (2 * tau)
        return Motion(
            *jnp.broadcast_arrays(
                tau * lost,
                1 - lost,
                sigma**2 * tau * spread,
                sigma**2 * lost**2 / 2,
                velocity_variance * lost * (2 - lost),
                velocity_variance,
                error**2 + self.rounding**2,
            )
        )

    def cautions(self, interval: float) -> list[str]:
        """What these estimates say about the limits of data whose usual step is `interval`."""
        found = []
        for state in np.flatnonzero(np.atleast_1d(self.tau) < interval / 5):
            found.append(
                f"In state {state + 1}, velocity is forgotten long before the next fix. The fixes "
                "are too far apart to measure tau, so tau and speed there are set by the prior "
                "and the model's form, not by the data. Report sigma."
            )
        if np.min(self.error) < self.rounding:
            found.append(
                "The location error is below the rounding of the coordinates, which then sets the "
                "floor. Repeated positions do this: a state may describe the collar holding its "
                "last fix rather than the animal."
            )
        return found

    @staticmethod
    def moves(positions: Float[Array, "row 2"], clock: Clock) -> Float[Array, "row 2"]:
        """What the filter sees: the displacement over each step."""
        return jnp.where(clock.opens[:, None], 0.0, positions - jnp.roll(positions, 1, axis=0))

    @staticmethod
    def start(motion: Motion) -> Belief:
        """At a fix, which is itself in error, with a velocity in equilibrium."""
        zero = jnp.zeros_like(motion.reach)
        return Belief(zero, zero, zero, zero, motion.error_variance, zero, motion.velocity_variance)

    @staticmethod
    def forecast(b: Belief, m: Motion) -> tuple[Belief, Array]:
        """The belief a step later, and the variance of the fix that will be seen there."""
        pv = b.pv + m.reach * b.vv
        pp = b.pp + m.reach * (b.pv + pv) + m.noise_pp
        ahead = Belief(
            b.east + m.reach * b.east_velocity,
            b.north + m.reach * b.north_velocity,
            m.decay * b.east_velocity,
            m.decay * b.north_velocity,
            pp,
            m.decay * pv + m.noise_pv,
            m.decay**2 * b.vv + m.noise_vv,
        )
        return ahead, pp + m.error_variance

    @classmethod
    def update(cls, belief: Belief, m: Motion, move: Array) -> tuple[Belief, Array, Array]:
        """See `move`, whose first axis is east and north.

        Returns the new belief, the move's log density, and its quantile on each axis.
        """
        b, variance = cls.forecast(belief, m)
        east, north, precision = move[0] - b.east, move[1] - b.north, 1 / variance
        unsure, gain = m.error_variance * precision, b.pv * precision
        after = Belief(
            -unsure * east,
            -unsure * north,
            b.east_velocity + gain * east,
            b.north_velocity + gain * north,
            unsure * b.pp,
            unsure * b.pv,
            jnp.maximum(b.vv - gain * b.pv, 0.0),
        )
        log_density = -jnp.log(2 * jnp.pi * variance) - (east**2 + north**2) * precision / 2
        return after, log_density, ndtr(jnp.stack([east, north]) * jnp.sqrt(precision))

    @staticmethod
    def merge(beliefs: Belief, weights: Float[Array, "new old"]) -> Belief:
        """For each row of weights, the one Gaussian with the moments of that mixture."""
        mean = Belief(*(jnp.stack(beliefs)[:, None] * weights).sum(axis=-1))
        e, n, u, v = (old - new[:, None] for old, new in zip(beliefs[:4], mean[:4], strict=True))
        spread = jnp.stack([e * e + n * n, e * u + n * v, u * u + v * v]) / 2
        return Belief(*mean[:4], *(jnp.stack(mean[4:]) + (spread * weights).sum(axis=-1)))

    def follow(
        self, motion: Motion, clock: Clock, switches: Array, moves: Array, draw: bool = False
    ) -> Path:
        """Filter along one sequence of motions, whose first axis is the row.

        With `draw`, `moves` holds standard normal noise, from which the moves are made.
        """
        afresh = jnp.roll(clock.opens, 1) | clock.opens | (switches & (not self.carries))

        def step(carry: tuple[Belief, Array], row: tuple) -> tuple:
            (belief, position), (m, move, afresh, opens) = carry, row
            belief = jax.tree.map(lambda a, b: jnp.where(afresh, a, b), self.start(m), belief)
            if draw:
                ahead, variance = self.forecast(belief, m)
                move = jnp.stack([ahead.east, ahead.north]) + jnp.sqrt(variance) * move
            belief, log_density, _ = self.update(belief, m, move)
            position = jnp.where(opens, 0.0, position + move)
            return (belief, position), Path(jnp.where(opens, 0.0, log_density), position)

        first = self.start(jax.tree.map(lambda x: x[0], motion)), jnp.zeros_like(moves[0])
        return lax.scan(step, first, (motion, moves, afresh, clock.opens))[1]

    def _alone(self, value: Array, draw: bool) -> tuple[Array, Array]:
        clock = self.clock
        if clock is None:
            raise InputError("IntegratedOU needs a clock when it is used outside Switching.")

        def one(tau: Array, sigma: Array, error: Array, value: Array) -> tuple[Array, Array]:
            part = IntegratedOU(tau, sigma, error, rounding=self.rounding)
            moves = value if draw else self.moves(value, clock)
            path = part.follow(part.motion(clock.step), clock, clock.opens, moves, draw)
            return path.log_density, path.positions

        every = jnp.vectorize(one, signature="(),(),(),(n,d)->(n),(n,d)")
        return every(self.tau, self.sigma, self.error, value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._alone(jax.random.normal(key, self.shape(sample_shape)), draw=True)[1]

    def log_prob(self, value: Array) -> Array:
        return self._alone(value, draw=False)[0].sum(axis=-1)
