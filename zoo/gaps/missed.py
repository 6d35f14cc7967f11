"""Find the attempts at a fix that failed, and test whether failing depends on the movement."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.emissions.fix_quality import is_argos
from movezoo.reading.bursts import GAP
from movezoo.reading.schedule import planned_interval, recurring

_LEAST_TIME = 0.02  # the share of the time that failures must cover to matter
_FEWEST, _MOST = 8, 2000  # the fewest and most steps in a test
_PAIRS, _BLOCKS = 32, 20
_LEVEL, _LEAST_EFFECT = 0.002, 0.03
_OUTAGE = 5  # a gap over this many times the 90th percentile of the long gaps is an outage


class Attempts(NamedTuple):
    """Every attempt at a fix, on a clock that lays the animals' records end to end.

    Attributes:
        track: (fix,) an index of the stretch within which gaps may be bridged: the animal, or the
            user's own burst.
        minutes: (fix,) the time on that clock.
        number: (fix,) counts the attempts up to each fix.
        known: the numbers and minutes of the attempts that the file holds, failed or not.
    """

    track: np.ndarray
    minutes: np.ndarray
    number: np.ndarray
    known: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(cls, tracks: Tracks) -> Self:
        """Find the attempts from the tracks.

        Failures are the file's rows with no position. If it has few of those, the scheduled times
        that it omits count too.
        """
        track, minutes, logged = _one_clock(tracks)
        times = np.union1d(minutes, logged)
        fixes = np.searchsorted(times, minutes)
        own = track[np.searchsorted(minutes, times)]
        step = np.where(np.diff(own, prepend=-1) != 0, np.nan, np.diff(times, prepend=0.0))
        left_out = np.zeros(len(times))
        if not is_argos(tracks.table).any():  # Argos fixes have no schedule
            left_out = np.nan_to_num(np.round(step / planned_interval(step, own)) - 1).clip(0)
            some = np.flatnonzero(left_out)
            left_out[some[recurring(step[some]) & (left_out[some] > 1)]] = 0
        if len(logged) >= np.count_nonzero(left_out):  # this collar logs its failures
            left_out[:] = 0
        numbers = np.cumsum(1 + left_out).astype(np.int64)
        return cls(track, minutes, numbers[fixes], (numbers, times))

    @property
    def step(self) -> np.ndarray:
        """(fix,) minutes since the fix before, across any gap. It is 0 where a track starts."""
        return np.diff(self.minutes, prepend=0.0) * (np.diff(self.track, prepend=-1) == 0)

    @property
    def missed(self) -> np.ndarray:
        """(fix,) the failures since the fix before."""
        return np.diff(self.number, prepend=self.number[0] - 1) - 1

    def time_of(self, number: np.ndarray) -> np.ndarray:
        """The minutes of the attempts with these numbers, interpolated between the known ones."""
        return np.interp(number, *self.known)


def _has_own_bursts(tracks: Tracks) -> bool:
    return bool(tracks.record["options"].keys() & {"max_gap", "burst", "group"})


def with_ends(tracks: Tracks, longest: float) -> tuple[Tracks, np.ndarray]:
    """The tracks from each animal's first attempt to its last, and which rows are fixes.

    A failure at either end gets a copy of the nearest fix, if that is at most `longest` minutes
    away. A longer run may be a collar that was not yet worn, or that died.
    """
    table, count = tracks.table, len(tracks.xy)
    if tracks.failed.empty or table["time"].dtype.kind != "M" or _has_own_bursts(tracks):
        return tracks, np.ones(count, bool)
    added = []
    for end, side in (("min", -1), ("max", 1)):
        fix = table.groupby("id")["time"].agg(f"idx{end}")
        time = tracks.failed.groupby("id")["time"].agg(end).reindex(fix.index)
        minutes = side * (time - table["time"][fix].array) / pd.Timedelta(minutes=1)
        ends = pd.DataFrame({"fix": fix, "side": side, "time": time, "minutes": minutes})
        added.append(ends[(minutes > 0) & (minutes <= longest)])
    fixes = pd.DataFrame({"fix": np.arange(count), "side": 0, "time": table["time"], "minutes": 0})
    rows = pd.concat([fixes, *added]).sort_values(["fix", "side"], ignore_index=True)
    fix, side, minutes = (rows[name].to_numpy() for name in ("fix", "side", "minutes"))
    step = np.where(side, minutes * (side > 0), tracks.clock.step[fix])
    step += np.roll(minutes * (side < 0), 1)
    table = table.iloc[fix].reset_index(drop=True).assign(time=rows["time"])
    return replace(tracks, clock=Clock(step, step == 0), xy=tracks.xy[fix], table=table), side == 0


def _one_clock(tracks: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fix's track and minutes on one clock, and the minutes of failures logged in tracks."""
    table, (step, opens) = tracks.table, tracks.clock
    if _has_own_bursts(tracks):
        starts = opens
    else:
        starts = np.diff(pd.factorize(table["id"])[0], prepend=-1) != 0
    origin, dated = table["time"].iloc[0], table["time"].dtype.kind == "M"

    def since(time: pd.Series) -> np.ndarray:
        return ((time - origin) / (pd.Timedelta(minutes=1) if dated else 1)).to_numpy(float)

    time = since(table["time"])
    unit = step.sum() / np.diff(time, prepend=0.0)[~opens].sum() if step.any() else 1.0
    minutes = np.cumsum(np.where(starts, 1.0, unit * np.diff(time, prepend=0.0)))
    logged = [np.zeros(0)]
    if len(tracks.failed):
        fixes = table.groupby("id").indices
        for name, failures in tracks.failed.groupby("id")["time"]:
            own = fixes.get(name, np.zeros(0, int))
            if len(own) > 1 and (np.diff(time[own]) > 0).all():
                when = np.setdiff1d(since(failures), time[own])
                when = when[(when > time[own[0]]) & (when < time[own[-1]])]
                after = own[np.searchsorted(time[own], when)]
                logged.append((minutes[after] - unit * (time[after] - when))[~starts[after]])
    return np.cumsum(starts), minutes, np.concatenate(logged)


def dependence(attempts: Attempts, xy: np.ndarray) -> tuple[bool, float]:
    """Whether failures depend on the movement, and the longest gap that they explain, in minutes.

    If fixes fail whatever the animal does, it goes as far during a run of failures as in any other
    stretch of that length. Short and long runs are tested apart, since a collar that fails in a
    den can also have outages that have nothing to do with the animal.
    """
    step, missed = attempts.step, attempts.missed
    if (step * missed / (missed + 1)).sum() < _LEAST_TIME * step.sum():
        return False, 0.0
    long = missed >= GAP
    short_ranks, long_ranks = (_ranks(attempts, xy, rows) for rows in ((missed > 0) & ~long, long))
    short, bridged = _shift(short_ranks), _shift(long_ranks)
    if short and len(long_ranks) and not bridged:  # too few to test, but they may agree
        bridged = np.sign(short) * (long_ranks.mean() - 0.5) > 0.2
    longest = _OUTAGE * np.quantile(step[long], 0.9) if bridged else 0.0
    return bool(short or bridged), float(longest)


def _ranks(attempts: Attempts, xy: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each chosen step's length, ranked from 0 to 1 among its animal's moves of that duration."""
    rows = np.flatnonzero(chosen)
    rows = rows[:: len(rows) // _MOST + 1]
    track, minutes, lag = attempts.track, attempts.minutes, attempts.step[rows, None]
    first, end = (np.searchsorted(track, track[rows, None], side) for side in ("left", "right"))
    start = np.random.default_rng(0).integers(first, end, (len(rows), _PAIRS))
    nearest = np.interp(minutes[start] + lag, minutes, np.arange(len(minutes))).round()
    stop = np.minimum(nearest.astype(int), end - 1)
    elapsed = minutes[stop] - minutes[start]
    usable = (abs(elapsed / lag - 1) < 0.25) & (start != rows[:, None] - 1)
    others = np.square(xy[stop] - xy[start]).sum(axis=-1) * lag
    own = np.square(xy[rows] - xy[rows - 1]).sum(axis=-1)[:, None] * elapsed
    below, count = (usable * (1 + np.sign(own - others)) / 2).sum(axis=1), usable.sum(axis=1)
    return below[count > 0] / count[count > 0]


def _shift(ranks: np.ndarray) -> float:
    """How far the mean rank lies from a half, or 0 if that is not significant or is negligible.

    Failures that follow each other are not independent, so the test is on the means of blocks.
    """
    if len(ranks) < _FEWEST:
        return 0.0
    means = [block.mean() for block in np.array_split(ranks, min(len(ranks), _BLOCKS))]
    error, shift = max(stats.sem(means), (12 * len(ranks)) ** -0.5), ranks.mean() - 0.5
    limit = stats.t.isf(_LEVEL / 2, _BLOCKS - 1) * error
    return float(shift) if abs(shift) > max(limit, _LEAST_EFFECT) else 0.0
