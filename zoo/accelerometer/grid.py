"""Resample accelerometer samples onto an even time grid, in unbroken stretches."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from movezoo.accelerometer.timing import LONGEST_HOLE, Timed

_NEAR = 0.6  # a sample within this many intervals of a grid point is used without interpolation


class Grid(NamedTuple):
    """Evenly spaced points, with the stretches laid end to end.

    Attributes:
        seconds: (points,) the time of each.
        values: (points, channels).
        filled: (points,) whether the values were interpolated.
        label: (points,) the code of the user's label, or -1.
    """

    seconds: np.ndarray
    values: np.ndarray
    filled: np.ndarray
    label: np.ndarray

    def take(self, points: np.ndarray) -> "Grid":
        return Grid(*(each[points] for each in self))


def even(timed: Timed, codes: dict[str, int]) -> tuple[Grid, np.ndarray, pd.Categorical] | None:
    """Put samples on an even grid, interpolating short gaps and splitting at longer ones.

    Returns the grid, the number of points in each stretch and each stretch's segment, or None if no
    sample has all its channels.

    `codes` maps labels to integers, and new labels are added to it.
    """
    whole = np.flatnonzero(np.isfinite(timed.samples.values).all(axis=1))
    if not whole.size:
        return None
    changes = np.diff(timed.samples.segment.codes, prepend=-1) != 0
    breaks = np.cumsum(timed.opens | changes)[whole]
    samples, position = timed.samples.take(whole), timed.position[whole]
    opens = np.r_[True, (np.diff(breaks) > 0) | (np.diff(position) > LONGEST_HOLE + 1.5)]
    first = np.flatnonzero(opens)
    sizes = (position[np.r_[first[1:], 0] - 1] - position[first] + 1.5).astype(int)
    position = position + (np.cumsum(sizes) - sizes - position[first])[np.cumsum(opens) - 1]

    points = np.arange(sizes.sum())
    nearest = np.searchsorted((position[1:] + position[:-1]) / 2, points)
    filled = abs(position[nearest] - points) > _NEAR
    seconds, values = samples.clock[nearest], samples.values[nearest]
    if filled.any():
        for made, given in zip(
            [seconds, *values.T], [samples.clock, *samples.values.T], strict=True
        ):
            made[filled] = np.interp(points[filled], position, given)
    known = [codes.setdefault(text, len(codes)) for text in samples.label.categories]
    label = np.array([*known, -1], np.int32)[samples.label.codes[nearest]]
    return Grid(seconds, values, filled, label), sizes, samples.segment[first]
