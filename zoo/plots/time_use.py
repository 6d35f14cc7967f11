"""Time spent in each state: in all, in bins of time, and by the hour of the day."""

import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from movezoo.models.parts.errors import InputError
from movezoo.plots.observations import animals, constants, decoded, timing
from movezoo.result import Fit

_CELL = 15  # minutes; every zone's clock changes on such a boundary, and by a multiple of it


class Budget(NamedTuple):
    """One row for each animal and a last for all together. NaN where no time was observed."""

    observed: np.ndarray  # (row,) minutes
    share: np.ndarray  # (row, state)
    lower: np.ndarray
    upper: np.ndarray


def fractions(time: np.ndarray) -> np.ndarray:
    """Time by state, along the last axis, as shares. NaN where there is none."""
    total = time.sum(axis=-1, keepdims=True)
    return time / np.where(total > 0, total, np.nan)


def time_budget(fit: Fit) -> Budget:
    """Shares of time from the state probabilities, with 95% intervals from sampled sequences."""
    found = decoded(fit)
    probability, samples = found["probability"].values, found["sampled_states"].values
    step, states = constants(fit)["step"].values, probability.shape[1]
    own = np.array(
        [
            [step[rows] @ probability[rows]]
            + [np.bincount(sample[rows] - 1, step[rows], states) for sample in samples]
            for rows in animals(fit).values()
        ]
    )
    time = np.concatenate([own, own.sum(axis=0, keepdims=True)])
    share, drawn = fractions(time[:, 0]), fractions(time[:, 1:])
    # A large fit keeps as few as four sequences, whose quantiles would be far too close together.
    deviation = np.sqrt(((drawn - share[:, None]) ** 2).mean(axis=1))
    margin = special.stdtrit(len(samples), 0.975) * deviation
    return Budget(
        time[:, 0].sum(axis=1), share, (share - margin).clip(0), (share + margin).clip(0, 1)
    )


def spread(
    start: np.ndarray, end: np.ndarray, probability: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """(bin, state) time, with each step split over the bins it spans. `edges` cover every step."""
    bins = len(edges) - 1
    first = (np.searchsorted(edges, start, "right") - 1).clip(0, bins - 1)
    last = np.searchsorted(edges, end, "left").clip(first + 1, bins) - 1
    head = np.minimum(end, edges[first + 1]) - start
    tail = np.where(last > first, end - edges[last], 0.0)
    long = np.flatnonzero(last > first + 1)
    counts = last[long] - first[long] - 1
    row = np.repeat(long, counts)
    between = np.repeat(last[long] - np.cumsum(counts), counts) + np.arange(counts.sum())
    index, time = np.r_[first, last, between], np.r_[head, tail, np.diff(edges)[between]]
    time[time < 1e-6 * (edges[1] - edges[0])] = 0  # rounding must not fill an empty bin
    return np.column_stack(
        [np.bincount(index, time * np.r_[p, p, p[row]], bins) for p in probability.T]
    )


def hourly_time(fit: Fit, zone: datetime.tzinfo) -> np.ndarray:
    """(animal, hour, state) minutes spent in each hour of the local clock."""
    probability = decoded(fit)["probability"].values
    start, end, dated, _ = timing(fit)
    if not dated:
        raise InputError("These data have no dates and clock times, so they have no daily cycle.")

    def local(minutes: np.ndarray) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(minutes.astype("M8[m]"), tz="UTC").tz_convert(zone)

    found = []
    for rows in animals(fit).values():
        first = np.floor(start[rows].min(keepdims=True)).astype(int)
        origin = first[0] - local(first).minute[0]
        edges = np.arange(origin, int(end[rows].max()) + 1 + _CELL, _CELL)
        time = spread(start[rows], end[rows], probability[rows], edges)
        hours = local(edges[:-1]).hour
        found.append(np.column_stack([np.bincount(hours, each, 24) for each in time.T]))
    return np.array(found)
