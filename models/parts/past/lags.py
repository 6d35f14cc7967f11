"""An emission's past: earlier observations within each burst, and histories of earlier states."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.errors import InputError

MOST_HISTORIES = 127


class Lags(NamedTuple):
    """Earlier values at each row.

    Attributes:
        values: (row, lag, ...) the values 1, 2 and more rows before.
        clock: one for `Switching`, which leaves unscored the rows that lack any of those values.
    """

    values: Array
    clock: Clock

    @property
    def known(self) -> Array:
        """(row,) whether the row has all its earlier values, for `Distribution.mask`."""
        return self.clock.step > 0


def lags(values: Float[Array, "row ..."], clock: Clock, count: int = 1) -> Lags:
    """The `count` values before each row, for an autoregression.

    The first `count` rows of a burst have no such past, and nor do those after a missing value.
    They are conditioned on and not scored, if `Switching` is given the clock that this returns.
    """
    values = jnp.asarray(values, float)
    if not (isinstance(count, int) and count >= 1 and values.shape[:1] == clock.step.shape):
        raise InputError(
            "lags takes an array with one row for each row of the data, and 1 or more."
        )
    past = jnp.stack([jnp.roll(values, lag, axis=0) for lag in range(1, count + 1)], axis=1)
    missing = jnp.isnan(past)
    known = (rows_into_burst(clock) >= count) & ~missing.reshape(len(past), -1).any(axis=1)
    # Any observed value will do in an unscored row, and keeps the gradient finite.
    past = jnp.where(missing, jnp.nan_to_num(jnp.nanmax(values, axis=0), nan=1.0), past)
    return Lags(past, Clock(jnp.where(known, clock.step, 0.0), clock.opens))


def rows_into_burst(clock: Clock) -> Int[Array, "row"]:
    """How many rows of its burst come before each row."""
    rows = jnp.arange(len(clock.opens))
    return rows - lax.cummax(jnp.where(clock.opens, rows, 0))


def histories(states: int, lags: int) -> np.ndarray:
    """Every sequence of the present state and the `lags` before it, as (history, 1 + lags).

    Column j is the state j rows before. Index a parameter by it, as in `mean[histories(2, 4)]`, to
    build the emission for a `Switching` with `state_lags`.
    """
    if not (states >= 1 and lags >= 0 and (count := states ** (lags + 1)) <= MOST_HISTORIES):
        raise InputError(
            f"{states} states and {lags} lags must give from 1 to {MOST_HISTORIES} histories. Take "
            "fewer of either."
        )
    return np.arange(count)[:, None] // states ** np.arange(lags + 1) % states


def history_numbers(path: Int[Array, "row"], clock: Clock, states: int, lags: int) -> Array:
    """(row,) each row's place in `histories`. A burst's first state stands for earlier ones."""
    rows, age = jnp.arange(len(path)), rows_into_burst(clock)
    back = np.arange(lags + 1)
    return (path[rows[:, None] - jnp.minimum(back, age[:, None])] * states**back).sum(axis=1)
