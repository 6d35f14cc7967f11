"""The cut-offs of the semi-Markov forward filter, and the cells in which it keeps run ages.

A run is an unbroken stay in one state, and a cell holds the probability of the runs of one state
that began at one row. The latest rows each have a cell. Older ones thin out, to every second row,
then every fourth, so the cost grows with the log of the depth. When a cell is dropped, its two
neighbours share its weight so that the mean start time is preserved. The oldest cell passes its
weight to the next, which makes the hazard constant beyond the depth.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int


class Cutoffs(NamedTuple):
    """Where the filter truncates, in rows. If all three span a whole burst, the filter is exact.

    Attributes:
        depth: the age up to which a run's hazard follows the dwell distribution.
        detail: the age up to which every row has a cell. Each doubling of age has half as many.
        memory: the age from which all runs of a state share one Kalman filter; at most `detail`.
    """

    depth: int = 256
    detail: int = 8
    memory: int = 4

    def accurate(self) -> "Cutoffs":
        """Those of a filter that is nearly exact wherever this one is close."""
        return Cutoffs(4 * self.depth, 3 * self.detail, 4 * self.memory)

    def exacting(self) -> "Cutoffs":
        """As `accurate` at this depth, for samplers that take the filter's draws to be exact."""
        return self.accurate()._replace(depth=self.depth)

    @property
    def levels(self) -> list[int]:
        """The number of cells at spacings of 1, 2, 4... rows."""
        levels, reach = [self.detail], self.detail
        while reach < self.depth:
            spacing = 2 ** len(levels)
            levels.append(min(self.detail // 2, -((reach - self.depth) // spacing)))
            reach += levels[-1] * spacing
        return levels


class Shuffle(NamedTuple):
    """How the cells of one row become those of the next, which frees the first for a new run."""

    moved: Bool[Array, "row cell"]  # whether the cell takes the contents of the next younger one
    retired: Int[Array, "row"]  # the old cell that is dropped
    shares: Float[Array, "row 2 lane"]  # of its weight, for the new cells at its index and the next


def beginnings(rows: Int[Array, "row"], cutoffs: Cutoffs) -> Int[Array, "row cell"]:
    """The row at which each cell's runs began, youngest first; negative before the data."""
    began, youngest = [], rows[:, None]
    for level, count in enumerate(cutoffs.levels):
        youngest = youngest >> level << level
        began.append(youngest - (np.arange(count, dtype=np.int32) << level))
        youngest = youngest - (count << level)
    return jnp.concatenate(began, axis=1)


def shuffle(rows: Int[Array, "row"], start: Float[Array, "all lane"], cutoffs: Cutoffs) -> Shuffle:
    """The shuffle into each of `rows`, given the time at which every row's step starts."""
    old, new = beginnings(rows - 1, cutoffs), beginnings(rows, cutoffs)
    moved = old != new
    retired = moved.sum(axis=1, dtype=jnp.int32) - 1

    def time(began: Array, cell: Array) -> Array:
        row = jnp.take_along_axis(began, cell[:, None], axis=1, mode="clip")[:, 0]
        return start[jnp.clip(row, 0, len(start) - 1)]

    younger, own, older = time(new, retired), time(old, retired), time(new, retired + 1)
    to_older = jnp.where(younger > older, (younger - own) / (younger - older), 0.0)
    return Shuffle(moved, retired, jnp.stack([1 - to_older, to_older], axis=1))


def by_cell(by_age: Float[Array, "state age lane"], cells: int) -> Float[Array, "state cell lane"]:
    """Extend an axis over Kalman filters to one over cells, by repeating the last filter."""
    states, ages, lanes = by_age.shape
    return jnp.hstack([by_age, jnp.broadcast_to(by_age[:, -1:], (states, cells - ages, lanes))])
