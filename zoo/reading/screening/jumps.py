"""Outlier detection: find the "wild" fixes of a track, which the animal cannot have visited.

A jump is a step faster than any animal, or far beyond the animal's own travel. A jump alone does
not say which of its ends is wrong, and may be a real flight. So a fix is wild only if it lies in a
short run that jumps away from the track and comes back, or that ends the track.
"""

from typing import NamedTuple

import numpy as np

from movezoo.reading.positions.ground import lengths

FASTEST = 200_000 / 60  # metres a minute, which is 200 km/h
JITTER = 100  # metres that any fix may be off
_BEYOND = 5  # a jump exceeds the animal's own travel by this factor, in both speed and length
# Floors on an animal's own limits of speed (m/min) and length (m).
_SLOWEST, _SHORTEST = 5_000 / 60, 500
_FEWEST = 25  # the fewest steps from which an animal's own speed is estimated
_LONGEST_RUN = 10  # wild fixes in a row
_VISIT = 180  # a stay of this many minutes is a real visit, since no error lasts so long


class Track(NamedTuple):
    """One animal's fixes in order. No step ends at a fix that `opens`."""

    points: np.ndarray  # (axis, fix) metres
    minutes: np.ndarray
    opens: np.ndarray
    error: np.ndarray  # (fix,) metres by which the file says that each may be off


class Limits(NamedTuple):
    """The limits on one animal's steps. Lengths are in metres, and speeds in metres a minute."""

    fastest: float  # the limit for any animal, or infinite if the unit of time is unknown
    slack: float  # the distance allowed beyond that, for location error
    own_speed: float
    own_length: float

    def impossible(self, metres: np.ndarray, minutes: np.ndarray) -> np.ndarray:
        """Whether each step is too fast for any animal."""
        return metres - self.slack > self.fastest * minutes

    def exceeded(self, metres: np.ndarray, minutes: np.ndarray) -> np.ndarray:
        """Whether each step is a jump: impossible, or beyond both of this animal's limits."""
        beyond = (metres > self.own_length) & (metres > self.own_speed * minutes)
        return beyond | self.impossible(metres, minutes)


def could_jump(metres: np.ndarray, minutes: np.ndarray, timed: bool) -> np.ndarray:
    """Whether each step would be a jump under the strictest limits, as a quick first test."""
    least = Limits(FASTEST if timed else np.inf, JITTER, _SLOWEST * timed, _SHORTEST)
    return least.exceeded(metres, minutes)


def find_wild(track: Track, timed: bool) -> tuple[np.ndarray, np.ndarray]:
    """(fix,) which fixes are wild, and which of the others still end an impossible step."""
    limits = _limits(track, timed)
    wild = _wild(track, limits)
    kept = np.flatnonzero(~wild)
    if wild.any():
        # A fast but possible step that remains in the track shows that the animal can make others
        # like it, so the search is repeated with a higher limit.
        metres, minutes = _steps(track, kept)
        flown = limits.exceeded(metres, minutes) & ~limits.impossible(metres, minutes)
        if flown.any():
            wild = _wild(track, limits._replace(own_speed=2 * (metres / minutes)[flown].max()))
            kept = np.flatnonzero(~wild)
    unexplained = np.zeros_like(wild)
    fast = limits.impossible(*_steps(track, kept))
    if fast.any():
        onward = _onward(np.diff(track.points[:, kept]))
        sustained = np.r_[onward, False] | np.r_[False, onward]
        unexplained[kept[1:]] = fast & ~sustained
    return wild, unexplained


def _steps(track: Track, fixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps between these fixes: their metres, less the stated errors, and their minutes."""
    error, apart = track.error[fixes], np.diff(np.cumsum(track.opens)[fixes]) > 0
    metres = lengths(np.diff(track.points.take(fixes, axis=1))) - error[1:] - error[:-1]
    return np.where(apart, 0.0, metres), np.where(apart, 1.0, np.diff(track.minutes[fixes]))


def _onward(moves: np.ndarray) -> np.ndarray:
    """(step - 1,) whether each step is like the last: within 60 degrees and a factor of 4."""
    first, second = lengths(moves[:, :-1]), lengths(moves[:, 1:])
    ahead = np.einsum("ij,ij->j", moves[:, :-1], moves[:, 1:]) > first * second / 2
    return ahead & (first < 4 * second) & (second < 4 * first)


def _limits(track: Track, timed: bool) -> Limits:
    """Estimate an animal's limits from pairs of consecutive steps that do not turn back.

    Only the lesser step of each pair counts. Wild fixes seldom make such pairs.
    """
    middle = np.flatnonzero(~track.opens[1:-1] & ~track.opens[2:]) + 1
    middle = middle[:: len(middle) // 10_000 + 1]
    fastest = FASTEST if timed else np.inf
    if not len(middle):
        return Limits(fastest, JITTER, np.inf, np.inf)
    into, out = (track.points[:, end] - track.points[:, end - 1] for end in (middle, middle + 1))
    metres = np.array([lengths(into), lengths(out)]) * ((into * out).sum(axis=0) > 0)
    speeds = metres / [track.minutes[end] - track.minutes[end - 1] for end in (middle, middle + 1)]
    # The few largest are left out even in a short track, since a run of wild fixes can make them.
    rank = max(len(middle) - 1 - max(len(middle) // 100, 3), 0)
    length, speed = (np.partition(each.min(axis=0), rank)[rank] for each in (metres, speeds))
    own_speed = max(_BEYOND * speed, _SLOWEST * timed) if len(middle) >= _FEWEST else np.inf
    return Limits(fastest, max(JITTER, length), own_speed, max(_BEYOND * length, _SHORTEST))


def _wild(track: Track, limits: Limits) -> np.ndarray:
    """(fix,) which fixes are wild.

    In each burst, the longest run with no jump is trusted, and the search works outwards from it.
    """
    count = len(track.minutes)
    jumps = 1 + np.flatnonzero(limits.exceeded(*_steps(track, np.arange(count))))
    wild, bounds = np.zeros(count, bool), np.r_[np.flatnonzero(track.opens), count]
    stretch = np.searchsorted(bounds, jumps, "right") - 1
    for number in np.unique(stretch):
        own, first, stop = jumps[stretch == number], bounds[number], bounds[number + 1]
        edges = np.r_[first, own, stop]
        longest = np.argmax(np.diff(edges))
        middle = (edges[longest] + edges[longest + 1] - 1) // 2
        onwards, backwards = np.arange(middle, stop), np.arange(middle, first - 1, -1)
        for fixes, ends in (
            (onwards, own[own > middle] - middle),
            (backwards, middle + 1 - own[own <= middle][::-1]),
        ):
            side = Track(*(part[..., fixes] for part in track))
            wild[fixes] |= _sweep(side, ends, limits, most_at_end=(stop - first - 1) // 2)
    return wild


def _sweep(track: Track, jumps: np.ndarray, limits: Limits, most_at_end: int) -> np.ndarray:
    """(fix,) which fixes are wild, given that the first is right.

    `jumps` holds the indices of the fixes that end a jump.
    """
    count, trusted = len(track.minutes), 0
    wild = np.zeros(count, bool)
    for jump in jumps.tolist():
        if jump <= trusted:
            continue
        # The outward step may be hidden in a long gap, in which case the jump is the return.
        for start in range(jump, max(jump - _LONGEST_RUN, trusted + 1) - 1, -1):
            if stop := _excursion(track, start, jump, limits):
                break
        else:
            start, stop = jump, count
            if stop - start > min(_LONGEST_RUN, most_at_end):
                continue
        if not _is_trip(track, start, stop, limits):
            wild[start:stop] = True
        trusted = stop
    return wild


def _excursion(track: Track, start: int, jump: int, limits: Limits) -> int:
    """The fix at which a run that begins at `start` and includes `jump` rejoins the track, or 0."""
    ahead = slice(start, start + _LONGEST_RUN + 1)
    away = lengths(track.points[:, ahead] - track.points[:, start - 1, None])
    minutes = abs(track.minutes[ahead] - track.minutes[start - 1])
    reached = ~limits.exceeded(away - track.error[ahead] - track.error[start - 1], minutes)
    back = reached[1:] & (away[1:] < np.minimum.accumulate(away)[:-1] / 2)
    if not back.any() or (stop := start + 1 + int(back.argmax())) < jump:
        return 0
    if start < jump and away[0] < lengths(np.diff(track.points[:, jump - 1 : jump + 1]))[0] / 2:
        return 0
    return stop


def _is_trip(track: Track, start: int, stop: int, limits: Limits) -> bool:
    """Whether the run of fixes from `start` to `stop` looks like a real trip and not an error.

    It does if it includes a flight of several steps, a stay of hours, or an outward or return step
    that is not far beyond the animal's own limits.
    """
    around = slice(start - 1, stop + 1)
    moves, minutes = np.diff(track.points[:, around]), abs(np.diff(track.minutes[around]))
    metres = lengths(moves) - track.error[around][1:] - track.error[around][:-1]
    fast = limits.exceeded(metres, minutes)
    flight = (_onward(moves) & (fast[1:] | fast[:-1])).any()
    if limits.impossible(metres, minutes).any():
        # A tailwind may allow up to twice the limit.
        return bool(flight and not limits.impossible(metres / 2, minutes).any())
    inside = slice(1, stop - start)
    ways = metres[[0, -1 if stop < len(track.minutes) else 0]]
    # Only a single-fix spike is clearly an error; other runs get twice the limits.
    margin = 1 if stop - start == 1 and fast.sum() == 2 else 2
    gradual = ways.min() < margin * limits.own_length
    gradual |= not limits.exceeded(metres / margin, minutes).any()
    return bool(flight or gradual or minutes[inside][~fast[inside]].sum() >= _VISIT)
