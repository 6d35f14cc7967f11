"""Velocities of all the animals in common time windows, whenever their fixes were taken."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from movezoo.flock.outings import MINUTE, Outing, Path
from movezoo.models.parts.errors import InputError

BRIDGED = 2.5  # the most intervals that a step may span, which allows for one missed fix
_EMPTY = 1000  # a gap of more than this many empty windows is left out
_MOST_CELLS = 50_000_000
# A sum of velocities below this fraction of the summed speeds is rounding error, and counts as
# zero.
_CANCELLED = 1e-5


class Windows(NamedTuple):
    """One outing, cut into windows that end at multiples of `width` microseconds."""

    outing: Outing
    width: float
    end: np.ndarray  # (window,)
    velocity: np.ndarray  # (window, animal) complex, in m/min; NaN if the animal was not seen
    enough: np.ndarray  # (window,) whether enough animals were seen to represent the group

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.velocity)

    def mean_velocity(self) -> np.ndarray:
        """(window,) the group's mean velocity in m/min, complex. NaN if too few were seen."""
        total = np.nansum(self.velocity, axis=1)
        total[abs(total) < _CANCELLED * np.nansum(abs(self.velocity), axis=1)] = 0
        return np.where(self.enough, total / self.seen.sum(axis=1).clip(1), np.nan)

    def headings(self) -> np.ndarray:
        """(window, animal) unit vectors, or 0 for an animal that was still or not seen."""
        velocity = np.nan_to_num(self.velocity)
        return velocity / abs(velocity).clip(1e-300)

    def places(self, rows: Any) -> np.ndarray:
        """(row, animal) complex positions at the middle of windows `rows`. NaN if unseen."""
        middle = self.end[rows] - self.width / 2
        places = [
            np.interp(middle, path.time, path.place if path.on_map is None else path.on_map)
            for path in self.outing.paths
        ]
        return np.where(np.isnan(self.velocity[rows]), np.nan, np.column_stack(places))


def usual_interval(outings: list[Outing]) -> float:
    """The median of the collars' median intervals, in microseconds, so each counts once."""
    intervals = [step for outing in outings for path in outing.paths if (step := path.interval)]
    if not intervals:
        raise InputError("No animal has two fixes in one burst. Give more data, or see --max-gap.")
    return float(np.quantile(intervals, 0.5, method="higher"))


def window_width(minutes: Any, default: float) -> float:
    """The window's width in microseconds: from `minutes`, or else `default` rounded."""
    if minutes is None:
        return round(default, -6) if default > 20e6 else float(f"{default:.3g}")
    if not (isinstance(minutes, Real) and 1e-6 <= float(minutes) < 1e7):
        raise InputError(f"--window must be a number of minutes above 0, not {minutes!r}.")
    return float(round(float(minutes) * MINUTE))


def cut(outing: Outing, width: float, least: int | None) -> Windows:
    """Cut an outing into windows of `width` microseconds, with each animal's velocity.

    A window needs `least` animals. By default it needs two, and at least half of the collars that
    were active at the time.
    """
    if not (least is None or (isinstance(least, Integral) and least >= 2)):
        raise InputError(f"--min-animals must be a whole number, 2 or more, not {least!r}.")
    paths = [bridged(path, max(width, path.interval)) for path in outing.paths]
    end = _ends(paths, width)
    velocity = np.column_stack([_velocity(path, end, width) for path in paths])
    seen = ~np.isnan(velocity)
    begun, unfinished = np.maximum.accumulate(seen), np.maximum.accumulate(seen[::-1])[::-1]
    needed = least or ((begun & unfinished).sum(axis=1) / 2).clip(2)
    enough, kept = seen.sum(axis=1) >= needed, begun.any(axis=1) & unfinished.any(axis=1)
    return Windows(outing._replace(paths=paths), width, end[kept], velocity[kept], enough[kept])


def bridged(path: Path, interval: float) -> Path:
    """Mark as not joined the steps of over `BRIDGED` intervals, too long to time a movement."""
    return path._replace(joined=path.joined & (np.diff(path.time, prepend=0) <= BRIDGED * interval))


def _ends(paths: list[Path], width: float) -> np.ndarray:
    """The end of every window that a step touches, and of those in the shorter gaps."""
    first = np.concatenate([np.floor(p.time[:-1][p.joined[1:]] / width) + 1 for p in paths])
    last = np.concatenate([np.ceil(p.time[p.joined] / width) for p in paths])
    if not first.size:
        return first
    first, last = np.sort(first), np.sort(last)
    breaks = first[1:] - last[:-1] > _EMPTY
    first, last = first[np.r_[True, breaks]], last[np.r_[breaks, True]]
    if (count := (last - first + 1).sum()) * len(paths) > _MOST_CELLS:
        raise InputError(
            f"{count:,.0f} windows of {len(paths)} animals are too many to hold. Give a longer "
            "--window, or a shorter period with --from and --to."
        )
    return width * np.concatenate([np.arange(a, b + 1) for a, b in zip(first, last, strict=True)])


def _velocity(path: Path, end: np.ndarray, width: float) -> np.ndarray:
    """(window,) velocity in m/min over the part that steps cover, or NaN if under half."""

    def within(values: np.ndarray) -> np.ndarray:
        total = np.cumsum(np.diff(values, prepend=values[0]) * path.joined)
        return np.interp(end, path.time, total) - np.interp(end - width, path.time, total)

    covered = within(path.time)
    return np.where(2 * covered >= width, MINUTE * within(path.place) / covered.clip(1), np.nan)
