"""Infer a collar's fix schedule from the intervals between its fixes.

`step` is always (row,) minutes since the row before, and NaN at an animal's first row.
"""

import numpy as np
import pandas as pd

_AROUND = 5  # steps on each side from which the local interval is taken
_RUN, _ALIKE = 5, 1.2  # a regular run has at least 5 steps, each within a factor of 1.2 of the last


def local_interval(step: np.ndarray, track: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the median step before it or after it, whichever is longer."""
    medians = []
    for side in (-1, 1):
        others = rows[:, None] + side * np.arange(1, _AROUND + 1)
        inside = others.clip(0, len(step) - 1)
        own = (inside == others) & (track[inside] == track[rows, None])
        medians.append(np.median(np.where(own, np.nan_to_num(step[inside]), 0.0), axis=1))
    return np.maximum(*medians)


def recurring(lengths: np.ndarray) -> np.ndarray:
    """Whether each of `lengths` lies at a peak of their histogram, and so is a planned interval.

    Runs of failed fixes grow rarer as they grow longer, so they make no such peak.
    """
    counts = np.searchsorted(np.sort(lengths), np.outer([1 / 1.6, 1 / 1.06, 1.06], lengths))
    shorter, alike = np.diff(counts, axis=0)
    return alike >= np.maximum(8, 2 * shorter)


def planned_interval(step: np.ndarray, track: np.ndarray) -> np.ndarray:
    """(row,) the interval of the regular run of steps that holds each row.

    Between two runs it is the longer of theirs. It is NaN if the fixes keep no schedule.
    """
    alike = abs(np.diff(np.log(step), prepend=np.nan)) < np.log(_ALIKE)
    run = np.cumsum(~alike) - 1
    size = np.bincount(run)
    interval = np.where(size >= _RUN, np.bincount(run, step) / size, np.nan)[run]
    if np.isfinite(interval).mean() < 0.05:
        return np.full(len(step), np.nan)
    by_track = pd.Series(interval).groupby(track)
    return np.fmax(by_track.ffill().to_numpy(), by_track.bfill().to_numpy())
