"""Add the columns of a table of animals, of weather and of features to the rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import labels, mostly_numbers, natural, numbers
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.files.sources import read_each
from movezoo.reading.names import spare
from movezoo.reading.options import some
from movezoo.reading.rows import RESERVED, Rows
from movezoo.reading.side_tables.steps import by_step, read_windows
from movezoo.reading.times.parsing import read_moments
from movezoo.reading.times.time_columns import time_columns
from movezoo.reading.times.zones import zone_column

LONGEST_GAP = 6  # the longest gap to interpolate across, in the weather's usual intervals
_DAY = 1440.0


def join(rows: Rows) -> None:
    """Apply `animals`, `weather` and `features`."""
    for option, (read, match) in _JOINS.items():
        if (source := rows.account.options.get(option)) is not None:
            table = pd.concat(read_each(source, rows.account, partial(read, rows=rows)))
            taken = {*rows.table, *RESERVED, "lon", "lat"}
            for name, column in match(table, rows).items():
                own = spare(f"{name}_{option}" if name in taken else name, taken)
                if own != name:
                    rows.account.notes.append(f"Column {name!r} of --{option} is called {own!r}.")
                rows.table[own] = column.array


def _animals(sheet: Sheet, rows: Rows) -> pd.DataFrame:
    """Read a table of animals, indexed by the column that best matches the data's ids."""
    cells, ids = sheet.filled(), rows.table["id"].unique()
    named = {name: labels(column) for name, column in cells.items()}
    key = max(named, key=lambda name: named[name].drop_duplicates().isin(ids).sum(), default=None)
    key = next((c for (c,) in sheet.known("id") if named[c].isin(ids).any()), key)
    if key is None or not named[key].isin(ids).any():
        raise sheet.lacks(f"column with the ids of the data, such as {some(ids, 3)}", "Add one.")
    cells = cells[named[key].notna()].drop_duplicates()
    own = named[key][cells.index]
    sheet.refuse(own, own.duplicated(), "has two different rows. Keep one for each animal.")
    columns = {name: natural(sheet, cells[name]) for name in cells if name != key}
    return pd.DataFrame(columns, cells.index).set_axis(own)


def _by_animal(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    if table.index.has_duplicates:
        twice = some(table.index[table.index.duplicated()].tolist())
        raise InputError(f"--animals lists {twice} in several files or sheets. Keep one row each.")
    if unlisted := sorted(set(rows.table["id"].unique()) - set(table.index)):
        rows.account.warnings.append(f"--animals has no row for {some(unlisted)}.")
    return table.reindex(rows.table["id"])


def _weather(sheet: Sheet, rows: Rows) -> pd.DataFrame:
    """Read a table of weather, indexed by dates or numbers, whichever the data's times are."""
    sheet.cells = sheet.filled()
    if not (columns := time_columns(sheet)):
        raise sheet.lacks("column of times", "Call it time.")
    first = sheet.cells[columns[0]]
    if rows.unit:
        time = numbers(sheet, first)
    else:
        times = read_moments(sheet, columns, rows.account)
        sheet.refuse(first, first.notna() & bool(times.unit), "is not a date, like the data's.")
        time, columns = times.values, [*times.columns, *filter(None, [zone_column(sheet)])]
    cells = sheet.cells.drop(columns=columns)[time.notna()]
    values = {
        k: numbers(sheet, c) if mostly_numbers(c) else natural(sheet, c) for k, c in cells.items()
    }
    table = pd.DataFrame(values, cells.index)
    fresh = ~pd.concat([time[cells.index], table], axis="columns").duplicated()
    time = time[cells.index][fresh]
    sheet.refuse(first[time.index], time.duplicated(), "has two readings. Keep one station.")
    return table[fresh].set_axis(time)


def _by_time(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """The weather at each row's time.

    Numbers are interpolated. Text and daily readings hold until the next reading.
    """
    if len(table) < 2 or table.index.has_duplicates:
        raise InputError("--weather needs two or more times, with one reading at each.")
    table, time = table.sort_index(), rows.table["time"].to_numpy()
    unit = 1 / rows.unit if rows.unit else np.timedelta64(1, "m")
    given, wanted = ((each - time[0]) / unit for each in (table.index.to_numpy(), time))
    usual, found = np.median(np.diff(given)), {}
    for name, column in table.items():
        at, column = given[column.notna()], column.dropna()
        if column.empty:
            continue
        last = (np.searchsorted(at, wanted, "right") - 1).clip(0)
        since, gap = wanted - at[last], np.diff(at, append=np.inf)[last]
        if column.dtype == float and not (usual == _DAY and not rows.unit):
            near = (gap <= LONGEST_GAP * usual) & (since >= 0)
            near |= np.minimum(abs(since), gap - since) <= usual / 2
            found[name] = pd.Series(np.interp(wanted, at, column)).where(near)
        else:
            held = (since >= 0) & (since < np.where(gap < 1.1 * usual, gap, usual))
            found[name] = column.iloc[last].reset_index(drop=True).where(held)
    joined = pd.DataFrame(found, rows.table.index)
    if joined.isna().all(axis=None):
        span = f"{table.index[0]} to {table.index[-1]}"
        raise InputError(f"--weather runs from {span}, and covers none of the data's times.")
    if lacking := int(joined.isna().all(axis="columns").sum()):
        rows.account.warnings.append(f"--weather has no reading near {lacking:,} of the rows.")
    return joined


_JOINS: dict[str, tuple[Callable, Callable]] = {
    "animals": (_animals, _by_animal),
    "weather": (_weather, _by_time),
    "features": (read_windows, by_step),
}
