"""Read the time of each row, as a UTC timestamp or as a plain number in some unit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, checked, glance, mostly_numbers, sample
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account, unit_named
from movezoo.reading.times.calendar_faults import (
    on_the_clocks_date,
    refuse_false_midnights,
    unswapped,
)
from movezoo.reading.times.clocks import EXCEL_1970, as_text, joined
from movezoo.reading.times.dates import read_dates
from movezoo.reading.times.time_columns import half_day_column
from movezoo.reading.times.zones import to_utc

MINUTES = {"ms": 1 / 60_000, "s": 1 / 60, "min": 1.0, "h": 60.0, "d": 1440.0}
# The least count since 1970 in each unit (1973); up to 50 times that is accepted.
_EPOCH_RANGES = {"s": 1e8, "ms": 1e11, "us": 1e14, "ns": 1e17}
# For each system of day numbers: its number for 1 January 1970, and the credible range of days
# since then.
_DAY_COUNTS = {
    "Excel dates": (EXCEL_1970, 0, 47_482),
    "MATLAB dates": (719_529, 0, 47_482),
    "Julian dates": (2_440_587.5, 0, 47_482),
    "days since 1970": (0, 7305, EXCEL_1970),
}
_MONTH, _DAY, _CLOCK = "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])([0-5]\d){1,2}"


class Times(NamedTuple):
    """`values` are moments in UTC with no zone attached, or numbers of `unit` minutes."""

    values: pd.Series
    columns: list[str]
    unit: float | None = None
    assumed: bool = False  # whether the values only count steps of unknown duration
    unreadable: Any = False  # which rows have a time that is needed and cannot be read


def read_times(
    sheet: Sheet,
    columns: list[str],
    ids: pd.Series,
    needed: pd.Series,
    account: Account,
    dated: bool = False,
) -> Times:
    """Read one column, a date and a clock, or their parts. Times not `needed` may be unreadable.

    `dated` is for a side table, whose times must be dates and which the flags do not describe.
    """
    cells, columns = joined(sheet, columns, account)
    date_format = account.options.get("date_format")
    numeric = cells.dtype.kind != "M" and "%" not in str(date_format) and mostly_numbers(cells)
    zoned: Any = False
    if cells.dtype.kind == "m":
        return Times(cells.dt.total_seconds() / 60, columns, 1.0)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = times = cells.dt.tz_convert(None)
        zoned = True
    elif isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M":
        times = cells
    elif numeric and not _compact(cells, account):
        values = attempt_numbers(cells, sheet.decimal_comma)
        unreadable = values.isna() & cells.notna() & needed
        values = checked(sheet, cells.where(needed), values)
        of_windows = names.WINDOW_BURST in sheet.cells
        unit = _unit(values.where(needed), account, "s" if of_windows else None, dated)
        if unit in _DAY_COUNTS:
            # A fraction of a day with few decimals is not exact to the second, so it is rounded to
            # seconds. Others are rounded to milliseconds.
            tick = 1e6 if values.round(8).equals(values) else 1e3
            days = values - _DAY_COUNTS[unit][0]
            times = _since_1970((days * (86_400e6 / tick)).round() * tick)
        elif unit and unit.startswith("epoch "):
            times, zoned = _since_1970(values * (1e14 / _EPOCH_RANGES[unit[6:]])), True
        else:
            return Times(values, columns, MINUTES[unit or "min"], not unit, unreadable)
    else:
        text = as_text(cells)
        if numeric:
            text = text.str.replace(r"^(\d{8})(\d{4}|\d{6})$", r"\1T\2", regex=True)
        times, zoned = read_dates(sheet, text, date_format, account.options.get("timezone"))

    unreadable = False
    if not (credible := times.between("1900-01-01", "2200-01-01")).all():
        unreadable = ~credible & cells.notna() & needed
        reason = "is not a date and time that movezoo can read. " + (
            "Write it like 2024-05-31 18:00, or remove its row."
            if dated
            else "Mend it, describe its form with --date-format or --time-unit, or name other "
            "columns with --time DATE,TIME."
        )
        sheet.tolerate(cells.where(needed), unreadable, reason)
        times = times.where(credible)
    times = times.astype("datetime64[us]").rename(cells.name)
    if (local := credible & ~np.asarray(zoned)).any():
        wall = times.where(local)
        half = half_day_column(sheet) if columns[1:] else None
        parts = [column for column in columns if column != half]
        if not dated and date_format != "ymd" and "%" not in str(date_format):
            wall = unswapped(sheet, wall, ids)
        moved = on_the_clocks_date(sheet, wall, parts, ids, account) if parts[1:] else None
        # Any --timezone applied to the dates, and the clock column has its own zone.
        if moved is not None:
            wall, account = moved, replace(account, options={})
        refuse_false_midnights(sheet, wall, parts, ids)
        times = times.mask(local, to_utc(sheet, wall, parts[-1], ids, account))
    return Times(times, columns, unreadable=unreadable)


def read_moments(sheet: Sheet, columns: list[str], account: Account) -> Times:
    """Read a side table's times, ignoring any pattern or unit given for the collars' files."""
    options = {
        name: value
        for name, value in account.options.items()
        if name == "timezone" or (name == "date_format" and "%" not in value)
    }
    given, account = sheet.cells[columns[0]].notna(), replace(account, options=options)
    return read_times(sheet, columns, pd.Series(0, given.index), given, account, dated=True)


def count_steps(ids: pd.Series, account: Account) -> Times:
    """Times for rows that are evenly spaced: one `time_unit` apart, or else one step."""
    steps = pd.Series(1, ids.index).groupby(ids.ffill()).cumsum() - 1
    minutes = MINUTES.get(unit_named(account.options.get("time_unit", "")) or "")
    return Times(steps, [], minutes or 1.0, assumed=not minutes)


def _compact(cells: pd.Series, account: Account) -> bool:
    """Whether the cells are digits such as 20220207 or 20220207123000."""
    if "time_unit" in account.options:
        return False
    text = glance(as_text(sample(cells)))
    if text.str.fullmatch(rf"(19|20)\d\d{_MONTH}{_DAY}({_CLOCK})?").mean() > 0.9:
        return True
    text = text.str.zfill(10).str.replace(r"^(\d{11})$", r"0\1", regex=True)
    for order, date in (("%y%m%d", rf"\d\d{_MONTH}{_DAY}"), ("%d%m%y", rf"{_DAY}{_MONTH}\d\d")):
        if len(text) > 2 and text.str.fullmatch(date + _CLOCK).mean() > 0.95:
            clock, unit = ("%H%M", "s") if len(text.iloc[0]) == 10 else ("%H%M%S", "ms")
            raise InputError(
                f"The numbers in {cells.name!r} could be dates with two-digit years (--date-format "
                f"{order}{clock}, for example) or time since 1970 (--time-unit {unit}). Say which."
            )
    return False


def stated_unit(column: str, account: Account) -> str | None:
    """The unit that the user, or else the column's name, gives to times that are numbers."""
    given = account.options.get("time_unit")
    # "day" in "time of day" is not a unit.
    last = "" if "of" in names.words(column) else "".join(names.words(column)[-1:])
    return unit_named(given or names.unit(column) or last)


def _unit(values: pd.Series, account: Account, usual: str | None, dated: bool) -> str | None:
    """The unit of numeric times: a key of `MINUTES` or `_DAY_COUNTS`, or such as "epoch s".

    None means that they count steps.
    """
    name = str(values.name)
    unit = stated_unit(name, account) or usual
    low, high = sample(values).quantile([0.05, 0.75], interpolation="nearest")
    for tick, least in _EPOCH_RANGES.items():
        if least <= low < 50 * least and unit in (None, tick):
            account.notes.append(f"The numbers in {name!r} were read as {tick} since 1970, UTC.")
            return f"epoch {tick}"
    if unit or not values.count():
        return "Excel dates" if unit == "excel" else unit
    dated |= any(word in names.key(name) for word in ("date", "gmt", "utc", "fecha", "datum"))
    for count, (origin, first, last) in _DAY_COUNTS.items():
        if not first < low - origin <= high - origin < last:
            continue
        # Seconds since midnight would not have so many decimals.
        fine = not values.round(3).equals(values)
        if dated or (origin and fine) or (origin == EXCEL_1970 and "stamp" in names.key(name)):
            account.notes.append(
                f"The numbers in {name!r} were read as {count}; --time-unit changes that."
            )
            return count
        if origin == EXCEL_1970:
            raise InputError(
                f"The numbers in {name!r} could be Excel dates (--time-unit excel) or elapsed "
                "time (--time-unit min, for example). Say which."
            )
    steps = np.diff(np.sort(values.dropna().unique()))
    if (steps % 1 == 0).all() and (not steps.size or np.median(steps) == 1):
        account.notes.append(
            f"The numbers in {name!r} count steps; --time-unit gives them a length."
        )
        return None
    raise InputError(
        f"The numbers in {name!r} have no unit. Give it with --time-unit (ms, s, min, h or d), or "
        f"in the header, as in '{name} (s)'."
    )


def _since_1970(microseconds: pd.Series) -> pd.Series:
    values = microseconds.clip(-1e16, 1e16).round().to_numpy().astype("datetime64[us]")
    return pd.Series(values, microseconds.index)
