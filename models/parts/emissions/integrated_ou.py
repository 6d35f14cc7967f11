"""The integrated Ornstein-Uhlenbeck (continuous-time correlated random walk) movement model."""

import copy
import math
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import i0e, i1e
from jaxtyping import Float, Int
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts.caution import Caution
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.kalman import KalmanState, Motion, Noise, start
from movezoo.models.parts.errors import InputError


class Process(NamedTuple):
    """The movement parameters as (state, row) arrays. A single column applies to every row."""

    tau: Array
    sigma: Array
    drift: Any
    error: Noise
    earlier_error: Noise

    def motion(self, minutes: Float[Array, "row"]) -> Motion:
        """The exact state-space coefficients for steps of these durations."""
        tau, sigma = self.tau, self.sigma
        x = minutes / tau
        lost = -jnp.expm1(-x)
        small = jnp.minimum(x, 0.01)  # below this the closed form loses precision by cancellation
        series = small**3 * (
            1 / 3 - small * (1 / 4 - small * (7 / 60 - small * (1 / 24 - small / 81.3)))
        )
        spread = jnp.where(x < 0.01, series, x - lost - lost**2 / 2)
        velocity_variance = sigma**2 / (2 * tau)
        return Motion(
            tau * lost,
            1 - lost,
            sigma**2 * tau * spread,
            sigma**2 * lost**2 / 2,
            velocity_variance * lost * (2 - lost),
            velocity_variance,
            self.error,
            self.earlier_error,
            self.drift,
            self.drift and minutes - tau * lost,
        )


class Path(NamedTuple):
    """The log density and position at each row, from filtering along one state sequence."""

    log_density: Float[Array, "row"]
    positions: Float[Array, "row 2"]


class IntegratedOU(Distribution):
    """The integrated OU process in the plane (Johnson et al. 2008), as a Kalman filter.

    Inside `Switching`, each parameter is one number or has shape (state,), (row, state) or (row,
    1). Alone, it takes a `clock` and is a distribution over (fixes, 2) positions, given each
    burst's first fix; then `tau`, `sigma` and `error` may be batched.

    Args:
        tau: minutes over which velocity stays correlated.
        sigma: in the long run, squared displacement on each axis grows by sigma**2 a minute.
        error: standard deviation of a fix's error on each axis, in metres.
        clock: the timing of the fixes, when used alone.
        velocity: at a switch, "reset" starts afresh from the last fix, "redraw" keeps the true
            position and draws a new velocity, and "carry" keeps both.
        rounding: standard deviation of the coordinates' rounding. It adds to the error, which
            keeps the likelihood bounded when positions repeat.
        drift: the mean velocity in metres a minute, with a last axis of east and north.
        ellipses: (row, 3) a covariance that adds to each fix's error, in square metres:
            east-east, east-north and north-north.
        wild_error: standard deviation of what a wild fix adds on each axis, in metres.
        wild_share: the chance that a fix is wild.
        observed: (row,) false at the rows that hold no fix. Their positions, which must be finite,
            make no difference.
    """

    arg_constraints = dict.fromkeys(("tau", "sigma"), constraints.positive)
    support = constraints.real_matrix
    pytree_data_fields: tuple[str, ...] = (
        *("tau", "sigma", "error", "rounding", "clock"),
        *("drift", "ellipses", "wild_error", "wild_share", "observed"),
    )
    pytree_aux_fields = ("velocity",)
    anchored = True
    """Whether a burst's first row only anchors the filter, which then starts at the row after."""

    def __init__(
        self,
        tau: Array,
        sigma: Array,
        error: Array,
        clock: Clock | None = None,
        *,
        velocity: str = "reset",
        rounding: float = 0.0,
        drift: Array | None = None,
        ellipses: Array | None = None,
        wild_error: Array | None = None,
        wild_share: Array | None = None,
        observed: Array | None = None,
    ) -> None:
        if velocity not in ("reset", "redraw", "carry"):
            raise InputError(f"velocity must be reset, redraw or carry, not {velocity!r}.")
        if (wild_error is None) != (wild_share is None):
            raise InputError("wild_error and wild_share go together. Give both or neither.")
        if wild_share is not None and velocity == "reset" and clock is None:
            raise InputError(
                "Heavy errors need velocity=carry or redraw, since velocity=reset starts each bout "
                "at the last fix, even a wild one. Leave velocity out, or set it to one of those."
            )
        if observed is not None and velocity == "reset" and clock is None:
            raise InputError(
                "Rows with no fix need velocity=carry or redraw, as a bout may begin at one."
            )
        self.tau, self.sigma, self.error = map(jnp.asarray, (tau, sigma, error))
        self.clock, self.rounding, self.velocity = clock, rounding, velocity
        self.drift, self.ellipses, self.observed = drift, ellipses, observed
        self.wild_error, self.wild_share = wild_error, wild_share
        shapes = [
            jnp.shape(x) for x in (tau, sigma, error, wild_error, wild_share) if x is not None
        ]
        batch = jnp.broadcast_shapes(*shapes, () if drift is None else jnp.shape(drift)[:-1])
        super().__init__(batch, (0 if clock is None else len(clock.step), 2))

    @property
    def carries(self) -> bool:
        """Whether the Kalman state is kept at a switch, so that a bout depends on earlier fixes."""
        return self.velocity != "reset"

    def replaced(self, **fields: Any) -> Self:
        """A copy with other values for some of the arguments."""
        other = copy.copy(self)
        for name, value in fields.items():
            setattr(other, name, value)
        return other

    def process(self, states: int) -> Process:
        """The parameters, laid out for the filters."""

        def laid(x: Any) -> Array:
            x = jnp.atleast_2d(x).T
            return jnp.broadcast_to(x, (states, x.shape[1]))

        error, drift = Noise(laid(self.error**2 + self.rounding**2)), None
        if self.ellipses is not None:
            error = error._replace(ellipse=tuple(laid(x[:, None]) for x in self.ellipses.T))
        if self.wild_error is not None:
            error = Noise(*error[:2], laid(self.wild_error**2), laid(self.wild_share))
        if self.observed is not None:
            error = error._replace(observed=laid(jnp.asarray(self.observed, float)[:, None]))
        if self.drift is not None:
            drift = tuple(map(laid, jnp.moveaxis(jnp.asarray(self.drift), -1, 0)))
        earlier = jax.tree.map(lambda x: jnp.roll(x, 1, axis=1) if x.shape[1] > 1 else x, error)
        return Process(laid(self.tau), laid(self.sigma), drift, error, earlier)

    @property
    def speed(self) -> Array:
        """Mean speed in metres a minute: that of a Rayleigh distribution or, with drift, Rice's."""
        speed = self.sigma * jnp.sqrt(jnp.pi / (4 * self.tau))
        if self.drift is None:
            return speed
        q = jnp.square(self.drift).sum(axis=-1) * self.tau / (2 * self.sigma**2)
        return speed * ((1 + 2 * q) * i0e(q) + 2 * q * i1e(q))

    def size(self, minutes: Array) -> Float[Array, "state"]:
        """The mean squared step on one axis, averaged over rows. It is used to order the states."""
        motion = self.process(self._states).motion(minutes)
        square = motion.noise_pp + motion.reach**2 * motion.velocity_variance
        return (square + sum((x * minutes) ** 2 / 2 for x in motion.drift or ())).mean(axis=1)

    @property
    def _states(self) -> int:
        return self.batch_shape[-1] if self.batch_shape else 1

    def cautions(self, interval: float) -> list[Caution]:
        """Warn if `tau` is too short for fixes `interval` apart, or `error` is below rounding."""
        found, variance = [], np.atleast_2d(self.error) ** 2
        tau = np.broadcast_to(np.median(np.atleast_2d(self.tau), axis=0), self._states)
        for state in np.flatnonzero(tau < interval / 5):
            found.append(
                Caution(
                    "sparse_fixes",
                    f"In state {state + 1}, velocity is forgotten long before the next fix. The "
                    "fixes are too far apart to measure tau, so tau and speed there are set by "
                    "the prior and the model's form, not by the data.",
                    "Report sigma.",
                    state=int(state) + 1,
                )
            )
        if self.ellipses is not None:
            variance = variance + self.ellipses[:, ::2].mean(axis=1, keepdims=True)
        if np.median(variance, axis=0).min() < self.rounding**2:
            found.append(
                Caution(
                    "error_below_rounding",
                    "The location error is below the rounding of the coordinates, which then sets "
                    "the floor. Repeated positions do this: a state may describe the collar "
                    "holding its last fix rather than the animal.",
                )
            )
        return found

    @staticmethod
    def moves(positions: Float[Array, "row 2"], clock: Clock) -> Float[Array, "row 2"]:
        """(row, 2) the displacement over each step, which is what the filter observes."""
        return jnp.where(clock.opens[:, None], 0.0, positions - jnp.roll(positions, 1, axis=0))

    def follow(self, states: Int[Array, "row"], clock: Clock, moves: Array) -> Path:
        """Filter along one sequence of states."""
        return self._along(states, clock, moves, draw=False)

    def walk(self, states: Int[Array, "row"], clock: Clock, key: Array) -> Float[Array, "row 2"]:
        """Draw fixes along one sequence of states. Each burst starts at the origin."""
        noise = jax.random.normal(key, (len(states), 2))
        return self._knowing_wild(key, len(states))._along(states, clock, noise, True).positions

    def _knowing_wild(self, key: Array, rows: int) -> Self:
        """Draw which fixes are wild, and return the process given that, which is Gaussian."""
        if self.wild_error is None or self.wild_share is None:
            return self
        wild = jax.random.uniform(jax.random.fold_in(key, 1), (rows, 1)) < self.wild_share
        error = jnp.hypot(self.error, wild * self.wild_error)
        return self.replaced(error=error, wild_error=None, wild_share=None)

    def entering(self, kalman_state: KalmanState, m: Motion, switches: Array, afresh: Array) -> Any:
        """The Kalman state at the start of a step, from that at the end of the step before.

        It restarts from the last fix where `afresh` is true. With velocity="redraw", the velocity
        is reset to its stationary distribution where `switches` is true.
        """
        if self.velocity == "redraw":
            kalman_state = jax.tree.map(
                partial(jnp.where, switches), kalman_state.redrawn(m), kalman_state
            )
        return jax.tree.map(partial(jnp.where, afresh), start(m), kalman_state)

    def _along(self, states: Array, clock: Clock, moves: Array, draw: bool) -> Path:
        """Run the Kalman filter along a state sequence, to score `moves` or to simulate.

        With `draw`, `moves` holds standard normal noise from which the moves are simulated.
        """
        switches = states != jnp.roll(states, 1)
        afresh = jnp.roll(clock.opens, 1) | clock.opens | (switches & (not self.carries))

        def own(x: Array) -> Array:  # one state's values serve every state
            return jnp.take_along_axis(x, jnp.minimum(states, len(x) - 1)[None], axis=0)[0]

        def step(carry: tuple[KalmanState, Array], row: tuple) -> tuple:
            (before, position), (m, move, switches, afresh, opens) = carry, row
            kalman_state = self.entering(before, m, switches, afresh)
            move = kalman_state.draw(m, move) if draw else move
            kalman_state, log_density, _ = kalman_state.update(m, move)
            position = jnp.where(opens, 0.0, position + move)
            return (kalman_state, position), Path(jnp.where(opens, 0.0, log_density), position)

        motion = jax.tree.map(own, self.process(self._states).motion(clock.step))
        first = start(jax.tree.map(lambda x: x[0], motion)), jnp.zeros_like(moves[0])
        return lax.scan(step, first, (motion, moves, switches, afresh, clock.opens))[1]

    def _alone(self) -> tuple[Clock, Array]:
        if self.clock is None:
            raise InputError("IntegratedOU needs a clock when it is used outside Switching.")
        return self.clock, jnp.zeros(len(self.clock.step), int)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        (clock, states), shape = self._alone(), self.shape(sample_shape)

        def one(tau: Array, sigma: Array, error: Array, noise: Array, number: Array) -> Array:
            part = self.replaced(tau=tau, sigma=sigma, error=error, _batch_shape=())
            part = part._knowing_wild(jax.random.fold_in(key, number), len(states))
            return part._along(states, clock, noise, draw=True).positions

        every = jnp.vectorize(one, signature="(),(),(),(n,d),()->(n,d)")
        numbers = jnp.arange(math.prod(shape[:-2])).reshape(shape[:-2])
        return every(self.tau, self.sigma, self.error, jax.random.normal(key, shape), numbers)

    def log_prob(self, value: Array) -> Array:
        clock, states = self._alone()

        def one(tau: Array, sigma: Array, error: Array, value: Array) -> Array:
            part = self.replaced(tau=tau, sigma=sigma, error=error, _batch_shape=())
            return part.follow(states, clock, self.moves(value, clock)).log_density.sum()

        every = jnp.vectorize(one, signature="(),(),(),(n,d)->()")
        return every(self.tau, self.sigma, self.error, value)
