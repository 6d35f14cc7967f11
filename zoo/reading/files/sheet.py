"""`Sheet`: one input table, before its columns are assigned roles."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from movezoo.models.parts.errors import InputError
from movezoo.reading.limits import check_limit
from movezoo.reading.names import LENGTHS, ROLES, ZONE, key, matching, qualified, spare
from movezoo.reading.options import flag, some

MISSING = [
    *("", "-", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "<NA>", "NULL", "null"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"),
]
UNNAMED = "unnamed column"
OVERFULL = (
    "has more cells than the header has names. "
    "Name every column, and put quotes round any cell that holds the separator."
)


class NotData(InputError):
    """A table lacks the columns sought. It is skipped if its folder or archive has other data."""


def are_few(bad: int, total: int) -> bool:
    """Whether `bad` of `total` cells are few enough to be typing errors, not a misread format."""
    return bad <= min(max(3, total / 20), total / 4)


@dataclass
class Sheet:
    """A table whose index counts its rows from 1.

    Attributes:
        name: what messages and the `file` column call it.
        animal: the id of its rows if it has no id column.
        cells: trimmed text, or the types that the source stores. Missing cells are null.
        blank: which rows have nothing written in them.
        decimal_comma: whether the format makes a comma in a number a decimal mark.
        crs: the coordinate system that the source itself declares.
        used: the columns that have been given a role.
        timed: whether columns of times have been found.
        header: the names of all its columns, including those that `forget` has removed.
        titles: the lines above the header.
        overfull: the numbers of the rows that have more cells than the header has names.
        notes: what was assumed or passed over in reading it.
    """

    name: str
    animal: str
    cells: pd.DataFrame
    blank: np.ndarray
    decimal_comma: bool = False
    crs: Any = None
    used: set[str] = field(default_factory=set)
    timed: bool = False
    header: tuple[str, ...] = ()
    titles: Sequence[str] = ()
    overfull: Sequence[int] = ()
    notes: list[str] = field(default_factory=list)

    def named(self, option: str, value: str | Sequence[str]) -> list[str]:
        """The columns that the user gave for an option, as a list or joined by commas."""
        columns = list(self.cells)
        if not isinstance(value, list | tuple):
            whole = str(value) in columns or "," not in str(value)
            value = [str(value)] if whole else str(value).split(",")
        found = [self._one(str(name).strip(), option) for name in value]
        if None in found or not found:
            raise self.lacks(f"column {some(value)}", f"Check {flag(option)}.")
        return list(dict.fromkeys(filter(None, found)))

    def known(self, role: str, option: str = "") -> Iterator[list[str]]:
        """Yield the sets of columns whose names `names.toml` lists for `role`, best first.

        Each is a single column, or a date column and a time-of-day column.
        """
        seen = []
        for entry in ROLES[role]:
            found = [self._one(name, option, exact=False) for name in entry.split(" + ")]
            if None not in found:
                seen.append(list(filter(None, found)))
                yield seen[-1]
        columns = list(self.cells)
        for entry in ROLES[role]:
            choices = (qualified(name, role, columns) for name in entry.split(" + "))
            for choice in itertools.product(*choices):
                if list(choice) not in seen:
                    seen.append(list(choice))
                    yield seen[-1]

    def best(self, role: str, option: str = "") -> list[str]:
        """The first set of columns from `known` in which none is empty, or []."""
        holds = (c for c in self.known(role, option) if self.cells[c].notna().any().all())
        return next(holds, [])

    def require_rows(self) -> None:
        if self.blank.all():
            raise self.lacks("rows below its header", "Export it again.")

    def filled(self) -> pd.DataFrame:
        """The non-blank rows of a side table. Raises `InputError` if none, or any is too long."""
        self.require_whole_rows()
        self.require_rows()
        return self.cells[~self.blank]

    def forget(self, columns: set[str]) -> None:
        """Free the text of columns that have been read, which is most of the memory in use."""
        for column in columns:
            del self.cells[column]
        pa.default_memory_pool().release_unused()

    def lacks(self, what: str, mend: str) -> NotData:
        """An error saying that the sheet has no `what`, with the advice `mend` and its columns."""
        columns = some(list(self.cells), 40)
        return NotData(f"{self.name} has no {what}. {mend} Its columns are {columns}.")

    def refuse(self, cells: pd.Series, bad: Any, reason: str) -> None:
        """Raise an error about the first of `cells` that is `bad`, if any is."""
        if bad.any():
            row = cells.index[np.argmax(bad)]
            value = some([cells[row]])
            raise InputError(f"{self.name}, row {row}, column {cells.name!r}: {value} {reason}")

    def tolerate(self, cells: pd.Series, bad: Any, reason: str) -> None:
        """Note a few `bad` cells, which the caller treats as missing. Raises if they are many."""
        if count := int(bad.sum()):
            if not are_few(count, total := cells.count()):
                self.refuse(cells, bad, f"{reason} {count:,} of {total:,} cells cannot be read.")
            self.notes.append(
                f"In {self.name}, {count:,} of the cells of {cells.name!r} cannot be read, and "
                f"such a cell counts as missing. The first is in row {cells.index[np.argmax(bad)]}."
            )

    def require_whole_rows(self) -> None:
        if len(self.overfull):
            raise InputError(f"In {self.name}, row {self.overfull[0]} {OVERFULL}")

    def _one(self, name: str, option: str, exact: bool = True) -> str | None:
        found = matching(name if exact else key(name) + " ", list(self.cells))
        if found and option:
            rivals = found + [c for c in self.cells if not exact and c == f"{found[0]} (2)"]
            if not all(self.cells[c].equals(self.cells[found[0]]) for c in rivals[1:]):
                raise InputError(
                    f"{self.name} has columns {some(rivals)}, which differ. "
                    f"Choose one with {flag(option)}."
                )
        return found[0] if found else None


def make_sheet(name: str, animal: str, header: Iterable[Any], body: pd.DataFrame) -> Sheet:
    """Name the columns of `body`, trim its text and mark what is missing."""
    check_limit("columns", body.shape[1], name)
    check_limit("rows", len(body), name)
    header, body = _with_units([*header], body.set_axis(pd.RangeIndex(1, len(body) + 1)))
    # `echo` marks rows that repeat the header, as in concatenated files.
    blank, echo = np.ones((2, len(body)), bool)
    cells, taken = {}, set[str]()
    for title, (_, column) in zip(header, body.items(), strict=True):
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype("str")
        if pd.api.types.is_string_dtype(column):
            column, empty = _trimmed(column.astype("str"))
            blank &= empty
        title = unicodedata.normalize("NFC", str(title).strip())
        if title and echo.any():
            echo &= (column == title).to_numpy() if column.dtype == "str" else False
        if title or column.notna().any():
            cells[spare(title or UNNAMED, taken)] = column
    table = pd.DataFrame(cells, index=body.index, copy=False)
    if echo.any() and not echo.all():
        table, blank = table[~echo], blank[~echo]
    return Sheet(name, animal, table, blank, header=tuple(cells))


def _with_units(header: list[Any], body: pd.DataFrame) -> tuple[list[Any], pd.DataFrame]:
    """If the row below the header holds units of length or time zones, move them into the names."""
    if len(body) < 2:
        return header, body
    first, second = ([str(cell).strip(" ()[]") for cell in body.iloc[row]] for row in (0, 1))
    units = [
        (cell in LENGTHS or re.fullmatch(ZONE, cell)) and re.match(r"-?\d", below)
        for cell, below in zip(first, second, strict=True)
    ]
    if not any(units) or any(re.match(r"-?\d", cell) for cell in first):
        return header, body
    named = zip(header, first, units, strict=True)
    return [f"{name} ({cell})" if is_unit else name for name, cell, is_unit in named], body.iloc[1:]


def _trimmed(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The column without padding or marks of missing values, and which cells were empty."""
    marks = pa.array(MISSING, pa.large_string())
    chunks, empty = [], [np.zeros(0, bool)]
    for (cells,) in pa.table([pa.array(column)], [""]).to_batches():
        data = np.frombuffer(cells.buffers()[2] or b"", np.int8)
        plain = data.min(initial=127) > ord(" ")  # signed, so bytes beyond ASCII are negative
        text = cells if plain else pc.utf8_trim(cells, " \t\r\n\0\xa0\u202f\u3000\ufeff")
        length = pc.binary_length(text).fill_null(0).to_numpy()
        missing = length <= max(map(len, MISSING))
        missing[missing] = pc.is_in(text.filter(missing), marks).to_numpy(zero_copy_only=False)
        text = pc.if_else(missing, None, text) if missing.any() else text
        # Most text needs no trimming, and keeping a second copy of it would take longer than all
        # the rest of this function.
        chunks.append(cells if text is cells or text.equals(cells) else text)
        empty.append(length == 0)
    trimmed = pd.array(pa.chunked_array(chunks, pa.large_string()), dtype="str")
    return pd.Series(trimmed, column.index), np.concatenate(empty)
