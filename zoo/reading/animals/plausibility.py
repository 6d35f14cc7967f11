"""Plausibility of the tracks that result from assigning rows to animals in a given way."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj

_FASTEST = 200 / 0.06  # metres a minute
_NOISE = 300  # metres that two fixes of one animal may lie apart at one moment
_METRES_IN_A_DEGREE = 111_000
SERIES = "series"  # stands in for the coordinate system when the data are a series
_MOST = 20_000  # about the most rows that are examined


class Fixes(NamedTuple):
    """Some rows of a table, in the order in which they were written.

    Attributes:
        rows: (rows,) their positions in the table.
        minutes: (rows,) their times, or counts of steps.
        places: (rows, axes) rough metres, or a series' values.
        fastest: the speed that no animal reaches, which is infinite where units are unknown.
        positions: whether they are a track's, and not a series'.
    """

    rows: np.ndarray
    minutes: np.ndarray
    places: np.ndarray
    fastest: float
    positions: bool


class Trial(NamedTuple):
    """Statistics of the tracks that one set of labels gives."""

    size: float  # the median fixes in a track
    steps: int
    clashes: int  # steps to another place in no time, or at an impossible speed
    step: float  # the median length of a step
    interval: float  # the median minutes of a step
    punctual: float  # the share of steps that take that long, within a tenth
    length: float  # the total length, with each step capped at the 98th percentile


def some_fixes(
    times: pd.Series, unit: float | None, values: pd.DataFrame, usable: Any, system: Any
) -> Fixes:
    """The usable rows as `Fixes`. Of a large table, only those in four short periods are taken."""
    time, usable = times.to_numpy(), np.asarray(usable & times.notna())
    if (count := usable.sum()) > _MOST:
        known = np.sort(time[usable][:: count // _MOST])
        width = max(len(known) * _MOST // (4 * count), 1)
        starts = np.linspace(0, len(known) - 1 - width, 4).astype(int)
        usable = usable & np.any(
            [(time >= known[n]) & (time <= known[n + width]) for n in starts], 0
        )
    rows = np.flatnonzero(usable)
    time = time[rows] - time[rows[:1]]
    minutes = time * unit if unit else time / np.timedelta64(1, "m")
    positions = system is not SERIES
    places, fastest = np.nan_to_num(values.iloc[rows].to_numpy(float)), np.inf
    if positions and len(rows):
        if isinstance(system, pyproj.CRS) and system.is_geographic:
            lon, lat = np.radians(places.T)
            on_sphere = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
            places, fastest = np.degrees(_METRES_IN_A_DEGREE) * np.column_stack(on_sphere), _FASTEST
        elif system is not None or np.median(np.abs(places)) > 360:
            places, fastest = places * (system if isinstance(system, float) else 1), _FASTEST
    return Fixes(rows, minutes, places, fastest, positions)


def try_labels(fixes: Fixes, *labels: np.ndarray) -> Trial:
    """Measure the tracks formed by rows that agree in all of `labels`, each (rows,) integers."""
    earlier, later = pairs(fixes, *labels)
    metres, clash = measure(fixes, earlier, later)
    sizes = pd.DataFrame(np.column_stack(labels)).value_counts()
    if not len(metres):
        return Trial(1, 0, 0, np.inf, np.inf, 0, 0)
    length = np.minimum(metres, np.quantile(metres, 0.98)).sum()
    minutes = fixes.minutes[later] - fixes.minutes[earlier]
    interval = np.median(minutes)
    punctual = np.mean(abs(minutes - interval) <= interval / 10)
    return Trial(
        sizes.median(), len(metres), clash.sum(), np.median(metres), interval, punctual, length
    )


def pairs(fixes: Fixes, *labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the start and end of each step, in tracks of rows that share all `labels`."""
    order = np.lexsort([fixes.minutes, *labels])
    same = np.all([np.diff(label[order]) == 0 for label in labels], axis=0)
    return order[:-1][same], order[1:][same]


def measure(fixes: Fixes, earlier: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The length of each step, and whether it is impossible: too fast, or taking no time."""
    metres = np.linalg.norm(fixes.places[later] - fixes.places[earlier], axis=1)
    minutes = fixes.minutes[later] - fixes.minutes[earlier]
    too_fast = (metres > _NOISE) & (metres / fixes.fastest > minutes)
    return metres, too_fast | ((minutes == 0) & (metres > 0))
