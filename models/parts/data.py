"""What a model receives: tracks of positions, or a series of measurements."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import pandas as pd

from movezoo.models.parts.clock import Clock

type Lookup = Callable[[np.ndarray], np.ndarray]
"""From (n, 2) metres on the map to the (n,) values of a covariate there, NaN where it has none."""


@dataclass(frozen=True, eq=False)
class Derived:
    """Arrays derived from the data's table. They stay with the data and are cut into windows alike.

    Attributes:
        rows: arrays whose first axis is the row.
        constants: other arrays.
        labels: anything hashable that shapes the model, such as the names of terms.
        memory: plain JSON values. A fit stores them, so that new data can be treated alike. It is
            empty while a model runs.
        notes: sentences that tell the user what was done to the table to make the arrays.
    """

    rows: Any
    constants: Any = None
    labels: Any = ()
    memory: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


jax.tree_util.register_dataclass(Derived, ["rows", "constants"], ["labels"], ["memory", "notes"])


class TrackScales(NamedTuple):
    """The data's typical sizes, which scale the default priors.

    A fit stores them, so that new data do not change its priors.
    """

    interval: float  # median step, minutes
    distance: float  # median length of the steps that are not zero, metres
    rounding: float  # standard deviation of the coordinates' rounding, metres

    @classmethod
    def measure(cls, clock: Clock, xy: np.ndarray, rounding: float) -> Self:
        steps = np.diff(xy, axis=0)
        squares = np.einsum("ij,ij->i", steps, steps)
        moved = squares[(squares > 0) & ~clock.opens[1:]]
        distance = float(np.median(np.sqrt(moved), overwrite_input=True)) if moved.size else 1.0
        return cls(clock.interval(), distance, rounding)


class SeriesScales(NamedTuple):
    """As `TrackScales`, with one `centre`, `spread` and `rounding` for each column."""

    interval: float
    centre: np.ndarray
    spread: np.ndarray
    rounding: np.ndarray

    @classmethod
    def measure(cls, clock: Clock, values: np.ndarray, rounding: np.ndarray) -> Self:
        return cls(clock.interval(), values.mean(axis=0), values.std(axis=0), rounding)


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Fixes of one or more animals, sorted by animal and time.

    Attributes:
        clock: the timing of the fixes.
        xy: (fixes, 2) metres east and north of a point among the fixes.
        scales: sizes for default priors.
        table: one row for each fix: `id`, `time`, `lon` and `lat` or `x` and `y`, `burst`, `row`,
            then the user's other columns. It is empty while a model runs.
        record: how the data were read, as plain JSON values. It is empty while a model runs.
        derived: arrays that the model's parts made from the table.
        failed: the `id` and `time` of each row of the file that had no position.
        maps: a look-up for each column that came from a map. It is empty while a model runs.
    """

    clock: Clock
    xy: Any
    scales: TrackScales
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    record: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)
    failed: pd.DataFrame = field(default_factory=pd.DataFrame)
    maps: dict[str, Lookup] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Tracks({len(self.xy)} fixes in {self.clock.opens.sum()} bursts)"


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """Measurements in time order: as `Tracks`, with (rows, columns) `values` named by `columns`."""

    clock: Clock
    values: Any
    scales: SeriesScales
    columns: tuple[str, ...]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    record: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Series({len(self.values)} rows of {', '.join(self.columns)})"


type Data = Tracks | Series
type RegularTracks = Tracks
"""Tracks that are taken as evenly spaced if their file gives no times."""
type Order = Series
"""A group's order parameter. NaN is a missing window, and 0 is a value below `scales.rounding`."""

# Only the arrays enter compiled code, so other data of the same shape reuse it.
_ARRAYS, _DROPPED = ["clock", "scales", "derived"], ["table", "record"]
jax.tree_util.register_dataclass(Tracks, ["xy", *_ARRAYS], [], [*_DROPPED, "failed", "maps"])
jax.tree_util.register_dataclass(Series, ["values", *_ARRAYS], ["columns"], _DROPPED)
