"""`Rows`: the working table of both readers, which counts dropped rows by reason."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.animals.plausibility import SERIES
from movezoo.reading.options import Account

RESERVED = {"id", "time", "burst", "row", "file"}


class Content(NamedTuple):
    """What a reader takes from a sheet besides ids and times."""

    values: pd.DataFrame  # coordinates or measurements
    observed: pd.Series  # which rows hold an observation, and so need a readable time
    details: pd.DataFrame  # more columns with fixed names
    faults: dict[str, Any]  # for each reason to drop a row, which rows have it
    columns: dict[str, Any]  # the user's columns that were used
    reserved: frozenset[str] = frozenset()  # names that the user's other columns cannot keep
    kind: Any = SERIES  # the coordinate system, which must agree between sheets


@dataclass
class Rows:
    """The rows kept so far.

    Attributes:
        table: `id`, `time`, the `values`, `burst` (the user's label, or 0), `row` and the rest.
        unit: the minutes in one unit of `time`, or None if times are moments in UTC.
        assumed: whether the times only count steps of unknown duration.
        animal: (rows,) the rank of each row's id, once the rows are in order.
        minutes: (rows,) the time since the earliest row, once the rows are in order.
        faulty: the `id`, `time` and `reason` of the rows that were dropped as they were read.
    """

    table: pd.DataFrame
    values: list[str]
    columns: dict[str, Any]
    kind: Any
    unit: float | None
    assumed: bool
    account: Account
    animal: np.ndarray = field(init=False)
    minutes: np.ndarray = field(init=False)
    faulty: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        self.faulty = self.table[["id", "time"]].iloc[:0].copy().assign(reason="")

    @property
    def time_unit(self) -> str:
        return "step" if self.assumed else "min"

    def take(self, positions: np.ndarray) -> None:
        """Keep only the rows at `positions`, in that order."""
        # One column at a time, so that each reuses the memory of the last.
        columns = {name: self.table.pop(name).array.take(positions) for name in [*self.table]}
        self.table = pd.DataFrame(columns, copy=False)
        self.animal = self.animal[positions]
        self.minutes = self.minutes[positions]

    def drop(self, bad: Any, reason: str) -> None:
        """Drop the rows that are `bad`, counted under `reason`. Raises if none remain."""
        if bad.any():
            self.account.dropped[reason] += int(bad.sum())
            self.take(np.flatnonzero(~bad))
        if self.table.empty:
            counts = [f"{n} for {why.replace('_', ' ')}" for why, n in self.account.dropped.items()]
            raise InputError(
                f"No row is usable: dropped {', '.join(counts)}. Check the file and the options."
            )

    def changes(self) -> np.ndarray:
        """(rows,) whether each row has another animal or burst label than the row before."""
        label = self.table["burst"].to_numpy()
        return np.r_[True, (self.animal[1:] != self.animal[:-1]) | (label[1:] != label[:-1])]
