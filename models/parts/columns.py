"""Look up the user's own columns in the data's table, and locate their cells for messages."""

import pandas as pd

from movezoo.models.parts.data import Data, Series
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.unobserved import observed_rows

_OURS = ("id", "time", "burst", "row", "file")


def _others(data: Data) -> list[str]:
    """The table's spare columns: those that are neither bookkeeping nor the observations."""
    used = data.columns if isinstance(data, Series) else ("lon", "lat", "x", "y")
    return [name for name in data.table if name not in (*_OURS, *used)]


def column(data: Data, name: str) -> pd.Series | None:
    """The spare column of this name in any letter case, or None. Rows added for gaps are empty."""
    if isinstance(data, Series) and name.casefold() in map(str.casefold, data.columns):
        raise InputError(
            f"Column {name!r} was read as one of the series' own values. Name those with "
            "--columns, and leave it out."
        )
    others = _others(data)
    found = [name] if name in others else [c for c in others if c.casefold() == name.casefold()]
    if not found:
        return None
    observed = observed_rows(data)
    return data.table[found[0]] if observed is None else data.table[found[0]].where(observed)


def lacking(data: Data, name: str, setting: str) -> InputError:
    """The error to raise when `setting` names a column that the data do not have."""
    others = ", ".join(map(repr, _others(data)[:40])) or "none"
    return InputError(
        f"{setting} names {name!r}, but the data have no such column. Their spare columns are "
        f"{others}."
    )


def sources_of(name: str) -> str:
    """The name of the column that records where each cell of a joined column came from."""
    return f"source of {name}"


def place(data: Data, cells: pd.Series, position: int) -> str:
    """The file, row, column and contents of a cell, as text for a message."""
    row, value = data.table.iloc[position], cells.iloc[position]
    where = f"{row['file']}, row" if "file" in row else "Row"
    where = row.get(sources_of(str(cells.name)), f"{where} {row['row']}, column {cells.name!r}")
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return f"{where}: {text[:60]!r}"
