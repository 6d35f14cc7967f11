"""Movement with correlated velocity and attraction to a centre: the OUF process.

    dx = v dt
    dv = -(v + (x - centre) / crossing_time) / tau dt + noise

With no attraction it is the integrated OU process, and with `tau` near zero it is the OU process
in position (Blackwell 1997). ctmm's two time scales (Fleming et al. 2014) have the sum
`crossing_time` and the product `crossing_time * tau`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.models.parts.caution import Caution
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU, Process
from movezoo.models.parts.emissions.kalman import Motion, Pull

AREA_PER_VARIANCE = -2 * np.log(0.05) * np.pi
"""The area that holds 95% of a bivariate normal, over the root of its covariance's determinant."""
FEWEST_CROSSINGS = 5.0
"""A random walk, which has no range, seldom seems to cross one as often as this."""


class Attracted(NamedTuple):
    """As `Process`, with the parameters of the attraction."""

    tau: Array
    crossing_time: Array
    variance: Array
    shape: tuple[Array, ...]
    offset: tuple[Array, ...]  # east and north, from the centre to the fix that starts the step
    walk: Process

    def motion(self, minutes: Float[Array, "row"]) -> Motion:
        """The exact state-space coefficients for steps of these durations."""
        damping, stiffness = 0.5 / self.tau, 1 / (self.crossing_time * self.tau)
        square = damping**2 - stiffness  # if it is negative, the path swings about the centre
        rate = jnp.sqrt(jnp.maximum(abs(square), 1e-10 * damping**2))
        slow, lost = stiffness / (damping + rate), -jnp.expm1(-2 * rate * minutes)
        fading = jnp.exp(-jnp.where(square > 0, slow, damping) * minutes)
        even = fading * jnp.where(square > 0, 1 - lost / 2, jnp.cos(rate * minutes))
        reach = fading * jnp.where(square > 0, lost / 2, jnp.sin(rate * minutes)) / rate
        keep, decay = even + damping * reach, even - damping * reach
        # The noise is what keeps the stationary covariance unchanged by a step.
        of_velocity, shared = self.variance * stiffness, stiffness * reach**2
        return Motion(
            reach,
            decay,
            self.variance * jnp.maximum(1 - keep**2 - shared, 0.0),
            self.variance * 2 * damping * shared,
            of_velocity * jnp.maximum(1 - decay**2 - shared, 0.0),
            of_velocity,
            self.walk.error,
            self.walk.earlier_error,
            pull=Pull(keep, -stiffness * reach, self.variance, self.shape, self.offset),
        )


class AttractedOU(IntegratedOU):
    """The OUF process, for use inside `Switching`. Position and velocity carry across a switch.

    Each burst's first fix is taken as given, and as a draw from the range of the first state.

    Args:
        tau: (row, state) minutes over which velocity stays correlated.
        crossing_time: (row, state) minutes over which position stays correlated.
        area: (row, state) square metres that hold the animal 95% of the time.
        centre: (row, 2) metres east and north.
        stretch: (row, 2) the range's elongation towards the east and the north-east.
        positions: (row, 2) the fixes.
        crossings: for each animal, by name, the minutes tracked over its shortest crossing time.
        errors: the arguments of `IntegratedOU` for location error.
    """

    pytree_data_fields = ("crossing_time", "area", "centre", "form", "positions", "crossings")

    def __init__(
        self,
        tau: Array,
        crossing_time: Array,
        area: Array,
        centre: Array,
        stretch: Array,
        positions: Array,
        crossings: dict[str, Array],
        **errors: Any,
    ) -> None:
        self.crossing_time, self.area = crossing_time, area
        self.centre, self.positions, self.crossings = centre, positions, crossings
        self.form = jnp.stack(shape_of(*stretch.T), axis=1)
        sigma = jnp.sqrt(2 * area / AREA_PER_VARIANCE / crossing_time)
        super().__init__(tau, sigma, velocity="carry", **errors)

    def process(self, states: int) -> Any:
        def laid(x: Array) -> Array:
            return jnp.broadcast_to(x.T, (states, len(x)))

        walk, offset = super().process(states), jnp.roll(self.positions, 1, axis=0) - self.centre
        shape, away = (tuple(map(laid, each.T)) for each in (self.form, offset))
        variance = laid(self.area / AREA_PER_VARIANCE)
        return Attracted(walk.tau, laid(self.crossing_time), variance, shape, away, walk)

    def size(self, minutes: Array) -> Float[Array, "state"]:
        pull = self.process(self._states).motion(minutes).pull
        return (2 * pull.variance * (1 - pull.keep)).mean(axis=1)

    def walk(self, states: Int[Array, "row"], clock: Clock, key: Array) -> Float[Array, "row 2"]:
        """Draw fixes along one sequence of states. Each burst starts anywhere in the range."""
        rows = jnp.arange(len(states))
        motion = self._knowing_wild(key, len(states)).process(self._states).motion(clock.step)
        m = jax.tree.map(lambda x: x[states % len(x), rows % x.shape[1]], motion)

        def step(before: tuple[Array, Array], row: tuple) -> tuple:
            (p, v), (m, opens, (first, second)) = before, row
            sd = jnp.sqrt(m.noise_pp)
            slope = m.noise_pv / jnp.maximum(sd, 1e-150)
            rest = jnp.sqrt(jnp.maximum(m.noise_vv - slope**2, 0.0))
            moved = m.pull.keep * p + m.reach * v + sd * first
            v = m.pull.restoring * p + m.decay * v + slope * first + rest * second
            p = jnp.where(opens, jnp.sqrt(m.pull.variance) * first, moved)
            return (p, jnp.where(opens, jnp.sqrt(m.velocity_variance) * second, v)), p

        noise = jax.random.normal(key, (len(states), 3, 2))
        path: Array = lax.scan(step, (jnp.zeros(2), jnp.zeros(2)), (m, clock.opens, noise[:, :2]))[
            1
        ]
        error = _coloured(m.error.covariance.reshape(4, -1)[np.array([0, 1, 3])], noise[:, 2])
        return self.centre + _coloured(self.form.T, path) + error

    def cautions(self, interval: float) -> list[Caution]:
        """Warn of each animal that has not settled in a range."""
        return [
            Caution(
                "not_settled",
                f"{name!r} has not settled in a range, or was tracked too briefly to show one: it "
                f"crossed its fitted range only {crossings:.1f} times.",
                "Do not report its area as a home range. If it moved from one range to another, "
                "fit each period alone, with --from and --to.",
            )
            for name, crossings in self.crossings.items()
            if crossings < FEWEST_CROSSINGS
        ]


def shape_of(east: Any, northeast: Any) -> tuple[Any, Any, Any]:
    """The covariance of determinant 1 with this stretch: east-east, east-north, north-north."""
    mean = (1 + east**2 + northeast**2) ** 0.5
    return mean + east, northeast, mean - east


def _coloured(covariance: Float[Array, "3 row"], noise: Array) -> Float[Array, "row 2"]:
    ee, en, nn = covariance
    east = jnp.sqrt(ee) * noise[:, 0]
    return jnp.stack([east, en / ee * east + jnp.sqrt(nn - en**2 / ee) * noise[:, 1]], axis=1)
