"""Match each departure of a group with each animal's own switch from rest to movement."""

from typing import NamedTuple

import numpy as np

from movezoo.flock.steps import Steps

# Windows of rest before a switch, and of movement after it, that make it a departure.
_REST, _MOVE = 3, 2
_WATCHED = 2  # windows either side of a departure that an animal's record must span


class Sampled(NamedTuple):
    """The steps of a group or an animal, and whether each is moving in sampled sequences."""

    steps: Steps
    moving: np.ndarray  # (sequence, step)


def onsets(group: Sampled, animals: list[Sampled], width: float) -> np.ndarray:
    """(sequence, departure, animal) each animal's onset, in microseconds after the group's.

    It is NaN where a sequence lacks the departure or the animal's switch. An animal takes part if
    it was tracked at the time and switched in most sequences. A departure counts if at least two
    animals, and at least half of those tracked, took part. So one animal moving alone is not a
    departure, however much it raises phi.
    """
    rested, left, stopped = _departures(group, width)
    together = _switches(group, np.broadcast_to(left, (len(group.moving), len(left))), width)
    together = np.where((rested < together) & (together < stopped), together, np.nan)
    own = np.stack([_switches(animal, together, width) for animal in animals], axis=-1)
    own = np.where((rested[:, None] < own) & (own < stopped[:, None]), own, np.nan)
    watched = np.column_stack([_spans(animal.steps, left, _WATCHED * width) for animal in animals])
    took_part = watched & (np.isfinite(own).mean(axis=0) > 0.5)
    counts = took_part.sum(axis=1) >= (watched.sum(axis=1) / 2).clip(2)
    return np.where(took_part, own - left[:, None], np.nan)[:, counts]


def _bouts(steps: Steps, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last step of each run of true values within a burst."""
    changes = steps.opens | (moving != np.roll(moving, 1))
    return np.flatnonzero(moving & changes), np.flatnonzero(moving & np.roll(changes, -1))


def _departures(group: Sampled, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each departure, the times at which the group came to rest, left and stopped again.

    The group counts as moving where it moves in most of the sampled sequences.
    """
    steps, moving = group.steps, group.moving.mean(axis=0) > 0.5
    (first, last), (rests, _) = _bouts(steps, moving), _bouts(steps, ~moving)
    first, last = first[~steps.opens[first]], last[~steps.opens[first]]
    rested = steps.start[rests[np.searchsorted(rests, first) - 1]]
    left, stopped = steps.onset[first], steps.end[last]
    clear = (left - rested >= _REST * width) & (stopped - left >= _MOVE * width)
    return rested[clear], left[clear], stopped[clear]


def _switches(sampled: Sampled, times: np.ndarray, width: float) -> np.ndarray:
    """(sequence, departure) the onset of the moving bout under way just after each time.

    If none is under way, the next one is used. An onset that was not observed is NaN.
    """
    steps, found = sampled.steps, []
    for moving, after in zip(sampled.moving, times + width / 2, strict=True):
        first, last = _bouts(steps, moving)
        seen_to_begin = np.where(steps.opens[first], np.nan, steps.onset[first])
        found.append(np.r_[seen_to_begin, np.nan][np.searchsorted(steps.end[last], after)])
    return np.array(found)


def _spans(steps: Steps, times: np.ndarray, reach: float) -> np.ndarray:
    """Whether one burst covers `reach` either side of each time."""
    first, last = _bouts(steps, np.ones_like(steps.opens))
    ends = np.r_[-np.inf, steps.end[last]]
    return ends[np.searchsorted(steps.start[first], times - reach, "right")] >= times + reach
