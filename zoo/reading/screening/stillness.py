"""Detect a stationary collar, such as one that fell off, whose fixes show only location error."""

import numpy as np

from movezoo.reading.positions.ground import Ground, lengths

# The fewest minutes of stillness: for a record that is still throughout, and for one that ends so.
WHOLE_RECORD, LAST_DAYS = 24 * 60, 36 * 60
_FEWEST = 8  # fixes
_NOISIEST = 30  # metres, the median error of a poor GPS collar
_FINEST = 0.5  # metres. On a flat grid, a smaller scatter is an animal in an arena.
_ERROR_MEMORY = 30  # minutes after which GPS errors are independent
_TRIP = 200  # three fixes in a row at over this many metres away are a real trip
# At a place that the animal has left before, a stay must be this many times the longest.
_LONGER = 5


def still_from(ground: Ground, minutes: np.ndarray) -> int | None:
    """The index of the fix from which a track is stationary to its end, or None if it is not."""
    if len(minutes) < _FEWEST:
        return None
    count = max(len(minutes) - int(np.searchsorted(minutes, minutes[-1] - WHOLE_RECORD)), _FEWEST)
    end = ground.take(slice(-count, None, count // 1000 + 1)).points()
    place = np.median(end, axis=1, keepdims=True)
    scatter = np.median(lengths(end - place))
    if scatter > _NOISIEST or (0 < scatter < _FINEST and not ground.on_globe):
        return None

    points = ground.points()
    distance = lengths(points - place)
    near = distance < max(3 * scatter, _NOISIEST)
    trips = np.flatnonzero(np.convolve(distance > _TRIP, np.ones(3), "valid") == 3)
    earliest = trips[-1] + 3 if len(trips) else 0
    if len(minutes) - earliest < _FEWEST:
        return None
    # The stillness began where the fixes near the place most outnumber those away from it.
    start = len(near) - 1 - int(np.cumsum(np.where(near[earliest:][::-1], 1, -3)).argmax())
    if not len(trips) and start < _FEWEST:  # a receiver's first fixes are often poor
        start = 0
    needed = max(LAST_DAYS, _usual_stay(near[:start], minutes)) if start else WHOLE_RECORD
    if len(minutes) - start < _FEWEST or minutes[-1] - minutes[start] < needed:
        return None
    lag = _ERROR_MEMORY if ground.on_globe else 0
    return start if _is_noise(points[:, start:], minutes[start:], lag) else None


def _usual_stay(near: np.ndarray, minutes: np.ndarray) -> float:
    """The minutes for which the animal might well stay, if the place is its nest or den.

    Parents take turns on a nest. So a bird that was tagged there may stay as long as it was away.
    """
    edges = np.flatnonzero(np.diff(near, prepend=False, append=False))
    if not len(edges):
        return 0.0
    arrived, left = minutes[edges[::2]], minutes[edges[1::2] - 1]
    away = np.r_[arrived[1:], minutes[len(near)]] - left
    return float(max(_LONGER * (left - arrived).max(), 2 * away.max() * near[:_FEWEST].any()))


def _is_noise(points: np.ndarray, minutes: np.ndarray, lag: float) -> bool:
    """Whether fixes `lag` minutes apart differ about as much as fixes far apart in time.

    An animal with a small range, such as a tortoise, stays near where it last was.
    """
    later = np.searchsorted(minutes, minutes + lag, "right")
    later, half = later[later < len(minutes)], len(minutes) // 2
    soon = np.median(lengths(points[:, later] - points[:, : len(later)]))
    distant = np.median(lengths(points[:, half:] - points[:, :-half]))
    return bool(distant <= 2 * soon)
