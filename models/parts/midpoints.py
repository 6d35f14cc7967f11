"""Where rows with no fix divide a step, score the whole step in the row that holds its midpoint."""

from typing import Any, NamedTuple, Self

import numpy as np

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.derived import derive
from movezoo.models.parts.unobserved import UNOBSERVED, holds_fix, observed_rows

_NAME = "midpoints"


class WholeSteps(NamedTuple):
    """The steps between fixes. Each array is (fix,)."""

    clock: Clock
    ends: np.ndarray  # the fix's row
    middles: np.ndarray  # the row that holds the step's midpoint, or the fix's if no step ends

    @classmethod
    def of(cls, data: Data) -> Self:
        (step, opens), observed = data.clock, observed_rows(data)
        if observed is None:
            return cls(data.clock, np.arange(len(step)), np.arange(len(step)))
        ends, minutes = np.flatnonzero(observed), np.cumsum(step)
        clock = Clock.of_fixes(minutes[ends], np.cumsum(opens)[ends])
        # At a tie, the earlier row: it holds a failed attempt, which the step's state must explain.
        middles = np.searchsorted(minutes, minutes[ends] - clock.step * (0.5 + 1e-6))
        return cls(clock, ends, np.where(clock.opens, ends, middles))


def score_at_midpoints(data: Data) -> None:
    """Record that each fix's step is scored at, and has the state of, the step's middle row."""

    def rows_back(data: Data, _: Any) -> Derived:
        steps, back = WholeSteps.of(data), np.zeros(len(data.clock.step), int)
        back[steps.ends] = steps.ends - steps.middles
        return Derived(back)

    if UNOBSERVED in data.derived:
        derive(data, _NAME, rows_back)


def state_rows(data: Data) -> np.ndarray:
    """(fix,) the row whose state each fix is given."""
    ends, made = np.flatnonzero(holds_fix(data)), data.derived.get(_NAME)
    return (ends - made.rows[ends]).clip(0) if made else ends


def at_fixes(data: Data, values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Reduce values by row to values by fix. A NaN at a fix takes the value at its `state_rows`."""
    own = np.compress(observed_rows(data), values, axis)
    if own.dtype.kind != "f":
        return own
    return np.where(np.isnan(own), values.take(state_rows(data), axis), own)
