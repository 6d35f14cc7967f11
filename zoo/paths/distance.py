"""Distance travelled: the integral of the speed along sampled paths.

The straight lines between a path's points fall short of it, the more so the further apart they
are. So a leg counts as its chord, plus the integral of the speed less the velocity along the
chord. That is never negative, and its mean over evenly spaced moments with a random start has no
bias, however few they are.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from movezoo.inference.progress import Counter
from movezoo.inference.smoothing.tracks import LANES, Lanes, Movement, Timeline
from movezoo.paths.places import Places
from movezoo.paths.schedule import Grid, Schedule, spread

_PIECE = 50_000  # fixes, after which the next burst starts a new piece of work
_FEWEST, _MOST = 4, 32  # moments in a leg; between these, two for each tau


def travelled(
    movement: Movement,
    schedule: Schedule,
    places: Places,
    every: float | None,
    group: np.ndarray,
    paths: int,
    seed: int,
) -> np.ndarray:
    """(group, path) true metres. `group` numbers each node of the grid from 0, and never falls."""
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
    """(node, lane) the length on the plane of the leg to each node."""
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
    """As `np.add.at`, but quicker, for an index that never falls."""
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    totals[index[starts]] += np.add.reduceat(values, starts)
