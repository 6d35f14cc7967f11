"""States with no memory, in continuous or discrete time."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from movezoo.models.parts.chain import Chain, Law, safe_log, stationary
from movezoo.models.parts.clock import Clock

_SQUARINGS = 24


class Memoryless(Chain):
    """A chain that moves into each row by the identity matrix plus `change`."""

    def initial(self) -> Float[Array, "state"]:
        """The probability of a burst's first state."""
        raise NotImplementedError

    def change(self, minutes: Float[Array, "n"]) -> Float[Array, "n state state"]:
        """Between the midpoints of steps that lie so far apart."""
        raise NotImplementedError

    def apart(self, rows: Array) -> Array:
        """Minutes between the midpoints of these rows' steps and those before them."""
        return (self.clock.step[rows - 1] + self.clock.step[rows]) / 2

    def _law(self) -> Law:
        def leaving(rows: Array) -> Array:
            return self.change(self.apart(rows)) * (1 - jnp.eye(self.states))

        def hazard(rows: Array) -> Array:
            leave = jnp.minimum(leaving(rows).sum(axis=-1), 1.0)
            stay = jnp.where(leave < 0.5, jnp.log1p(-jnp.minimum(leave, 0.5)), safe_log(1 - leave))
            return jnp.where(self.clock.step[rows - 1, None] > 0, -stay, 0.0)

        def destination(rows: Array) -> Array:
            leave = leaving(rows)
            total = leave.sum(axis=-1, keepdims=True)
            return safe_log(leave / jnp.where(total > 0, total, 1.0))

        initial = safe_log(self.initial())
        return Law(initial, lambda rows, *_: hazard(rows)[:, None], hazard, destination)


class ContinuousMarkovChain(Memoryless):
    """A Markov chain in continuous time, seen at each step's midpoint and opening in equilibrium.

    Args:
        dwell_mean: the mean length of a bout in minutes, shared or one for each state.
        transition: (state, state) where each state leads, with a zero diagonal.
        clock: the timing of the rows.
    """

    pytree_data_fields = ("dwell_mean",)

    def __init__(
        self,
        dwell_mean: Float[Array, "state"],
        transition: Float[Array, "state state"],
        clock: Clock,
    ) -> None:
        self.dwell_mean = jnp.broadcast_to(jnp.asarray(dwell_mean), (len(transition),))
        super().__init__(transition, clock)

    def bout_survival(self, minutes: Array) -> Array:
        return jnp.exp(-minutes[:, None] / self.dwell_mean)

    def initial(self) -> Array:
        time_spent = stationary(self.transition) * self.dwell_mean
        return time_spent / time_spent.sum()

    def change(self, minutes: Array) -> Array:
        return _expm1((self.transition - jnp.eye(self.states)) / self.dwell_mean[:, None], minutes)


class MarkovChain(Memoryless):
    """A Markov chain that moves once a row, however long the step, and opens in equilibrium.

    Args:
        transition: (state, state) the chance of each state at the next row, staying included.
        clock: the timing of the rows.
    """

    def bout_survival(self, minutes: Array) -> Array:
        step = self.clock.step
        steps = minutes / jnp.nanmedian(jnp.where(step > 0, step, jnp.nan))
        return jnp.diag(self.transition) ** jnp.floor(steps[:, None] - 0.5).clip(0)

    def initial(self) -> Array:
        return stationary(self.transition)

    def change(self, minutes: Array) -> Array:
        change = self.transition - jnp.eye(self.states)
        return jnp.broadcast_to(change, (len(minutes), *change.shape))


def _expm1(generator: Float[Array, "state state"], time: Float[Array, "n"]) -> Array:
    """exp(generator * time) - I for each time, by scaling and squaring.

    Leaving out the identity keeps the digits of small probabilities. A fixed number of squarings
    vectorises over the times, which `jax.scipy.linalg.expm` does not. After some 800,000 of the
    shortest bouts, where the series would fail, time is cut short.
    """

    def product(a: Array, b: Array) -> Array:
        return sum((a[:, k, None] * b[k] for k in range(1, len(a))), a[:, 0, None] * b[0])

    limit = 0.05 / jnp.maximum(jnp.abs(generator).max(), 1e-30)
    x = generator[..., None] * jnp.minimum(time / 2**_SQUARINGS, limit)
    square = product(x, x)
    series = x + square / 2 + product(square, x) / 6
    result, _ = lax.scan(lambda y, _: (2 * y + product(y, y), None), series, length=_SQUARINGS)
    return jnp.moveaxis(result, -1, 0)
