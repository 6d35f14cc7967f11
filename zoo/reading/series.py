"""Read measurements."""

from typing import Unpack

import numpy as np
import pandas as pd

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Series, SeriesScales
from movezoo.models.parts.errors import InputError
from movezoo.reading.bursts import drop_repeats, finish, order
from movezoo.reading.numbers import mostly_numbers, numbers
from movezoo.reading.options import Account, SeriesOptions, Source, open_account, some
from movezoo.reading.rounding import rounding
from movezoo.reading.rows import RESERVED, Content, gather
from movezoo.reading.sheet import UNNAMED, Sheet
from movezoo.reading.trimming import trim


def read_series(source: Source, **options: Unpack[SeriesOptions]) -> Series:
    """Read measurements over time. With no time column, the rows are one step apart.

    Args:
        source: a file, a folder, a DataFrame, or a list of them.
        options: `columns`, the columns of values, by default all the numeric ones; and those of
            `read_tracks` that do not concern positions.

    Returns:
        The rows that have every value. Its `record` says what was assumed, dropped and doubted.

    Raises:
        InputError: if the input is damaged or ambiguous, or a column is constant.
    """
    account = open_account(options, SeriesOptions, "a series")
    first: list[str] = []
    rows = gather(source, account, lambda sheet: _read_values(sheet, account, first))
    trim(rows)
    order(rows)
    drop_repeats(rows)
    values = rows.table[rows.values].to_numpy(float)
    for name, column in zip(rows.columns["values"], values.T, strict=True):
        if column.min() == column.max():
            raise InputError(f"Column {name!r} is constant. Choose others with --columns.")

    table, record = finish(rows)
    clock = Clock.of_series(rows.minutes, table["burst"].to_numpy())
    scales = SeriesScales.measure(clock, values, np.array([*map(rounding, values.T)]))
    return Series(clock, values, scales, tuple(rows.values), table, record)


def _read_values(sheet: Sheet, account: Account, first: list[str]) -> Content:
    """`first` remembers the first sheet's columns, so that all have them in one order."""
    if "columns" in account.options:
        columns = sheet.named("columns", account.options["columns"])
    else:
        skip = sheet.used.union(*sheet.known("bookkeeping"))
        columns = [
            name
            for name, cells in sheet.cells.items()
            if name not in skip and not name.startswith(UNNAMED) and mostly_numbers(cells)
        ]
        if not columns:
            raise sheet.lacks("column of numbers", "Name the values with --columns.")
        columns = sheet.named("columns", first) if len(first) == len(columns) else columns
        account.notes.append(
            f"The values are {some(first or columns, 20)}; --columns changes that."
        )
    first += [] if first else columns
    sheet.used.update(columns)
    names = first if len(first) == len(columns) else columns
    values = pd.DataFrame(
        {
            f"{name}_original" if name in RESERVED else name: numbers(sheet, sheet.cells[column])
            for name, column in zip(names, columns, strict=True)
        }
    )
    whole = values.notna().all(axis="columns")
    return Content(values, whole, values[[]], {"missing_value": ~whole}, {"values": columns})
