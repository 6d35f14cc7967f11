"""Distance travelled: the integral of the speed along sampled paths.

Straight lines between a path's points underestimate the distance, and more so the further apart the
points are. So each leg counts as its chord plus an excess, which is the integral of the speed minus
the velocity's component along the chord. The excess is never negative. It is estimated at evenly
spaced times with a random offset, which is unbiased however few the times are.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from movezoo.inference.progress import Counter
from movezoo.inference.smoothing.tracks import LANES, Lanes, Movement, Timeline
from movezoo.paths.places import Places
from movezoo.paths.schedule import Grid, Schedule, spread

_PIECE = 50_000  # fixes; work is split at the first burst to start after each multiple of this
_FEWEST, _MOST = 4, 32  # evaluation times in a leg; within these limits, two for each tau


def travelled(
    movement: Movement,
    schedule: Schedule,
    places: Places,
    every: float | None,
    group: np.ndarray,
    paths: int,
    seed: int,
) -> np.ndarray:
    """The (group, path) distance over the ground in metres, along each of `paths` sampled paths.

    `group` gives the group of each node of the grid. It counts from 0 and never decreases.
    """
    total, done = np.zeros((group[-1] + 1, -(-paths // LANES), LANES)), 0
    opens = np.flatnonzero(movement.opens)
    cuts = [*opens[np.unique(opens // _PIECE, return_index=True)[1]], len(movement.opens)]
    counter = Counter("Measuring paths", len(group) * total.shape[1])
    for start, stop in pairwise(cuts):
        piece, grid = (
            movement.take(slice(start, stop)),
            schedule.take(slice(start, stop)).grid(every),
        )
        fix = grid.timeline.fix
        middle = (piece.xy + np.roll(piece.xy, 1, axis=0) * ~piece.opens[:, None]) / 2
        scale = np.hypot(*places.to_ground(middle, np.arange(start, stop))[:, 0].T)[fix, None]
        for number in range(total.shape[1]):
            counter.reached(done * total.shape[1] + number * len(fix))
            metres = scale * _legs(piece, grid, number, [seed, start])
            _add(total[:, number], group[done : done + len(fix)], metres)
        done += len(fix)
    return total.reshape(len(total), -1)[:, :paths]


def _legs(movement: Movement, grid: Grid, number: int, seed: Sequence[int]) -> np.ndarray:
    """The (node, lane) length, on the projected plane, of the leg that ends at each node."""
    fix, minutes, seen = grid.timeline
    moments = np.ceil(2 * minutes / movement.tau.min(axis=1)[fix]).clip(_FEWEST, _MOST)
    moments = np.where(minutes > 0, moments, 0).astype(int)
    leg, rank = spread(moments + 1)
    ends, width = rank == moments[leg], (minutes / np.maximum(moments, 1))[leg]
    start = np.random.default_rng([*seed, number, 3]).random(len(fix))[leg]
    share = np.where(rank == 0, start, np.where(ends, 1 - start, 1.0))
    finer = Timeline(fix[leg], share * width, seen[leg] & ends)

    sums = np.zeros((len(fix), 5, LANES))  # the last position, and integrals of velocity and speed
    for block, drawn in Lanes(movement, number, seed).draws(finer):
        end = ends[block, None, None]
        moved = drawn[:, 2:] * width[block, None, None] * ~end
        length = np.linalg.norm(moved, axis=1, keepdims=True)
        _add(sums, leg[block], np.concatenate([drawn[:, :2] * end, moved, length], axis=1))
    chord = np.diff(sums[:, :2], axis=0, prepend=0.0)
    length = np.linalg.norm(chord, axis=1)
    along = (chord * sums[:, 2:4]).sum(axis=1) / np.maximum(length, 1e-300)
    return np.where(minutes[:, None] > 0, length + sums[:, 4] - along, 0.0)


def _add(totals: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    """A faster `np.add.at` for an index that never decreases."""
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    totals[index[starts]] += np.add.reduceat(values, starts)
