"""Find the columns that hold the times: a timestamp, or a date and time of day, or their parts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, glance, mostly_numbers
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import some

CLOCK = r"(?i)T?\d\d?([:.h]\d\d){1,2}([.,]\d+)?(\s*[ap]\.?\s?m\.?)?(\s*[-+a-z].*)?"
HALF_DAY = r"(?i)[ap]\.?\s?m\.?"
_CLOCK_PARTS = ("hour", "minute", "second", "millisecond")
_NUMERIC_DATE = r"\d{8}|\d{5,6}"


def time_columns(sheet: Sheet, given: Any = None) -> list[str]:
    """The columns of times, or [] if there are none or the rows are said to be evenly spaced.

    Among the columns with known names, those that give both a date and a time of day are preferred.
    """
    if given is not None:
        return [] if given == "row" and given not in sheet.cells else sheet.named("time", given)
    fallback: dict[float, list[str]] = {}
    for columns in _candidates(sheet):
        if sheet.cells[columns].notna().any().all():
            flaw: float = _flaw(sheet, columns)
            if names.is_local(columns[-1]) and not names.zone_in(columns[-1]):
                flaw += 0.5  # so that a clock that names its zone comes first
            elif _is_bare_hour(sheet, columns):
                flaw += 0.25  # it may have been cut from a whole time in another column
            if not flaw and (0.5 not in fallback or names.zone_in(columns[-1])):
                return columns
            if flaw:
                fallback.setdefault(flaw, columns)
    return fallback[min(fallback)] if fallback else []


def refuse_sparse_times(sheet: Sheet, columns: list[str], needed: pd.Series) -> None:
    """Raise `InputError` if `columns` lack most rows' times, and other columns have them."""

    def count(columns: list[str]) -> int:
        return int((sheet.cells[columns[-1]].notna() & needed).sum())

    if (filled := count(columns)) < needed.sum() / 2:
        for other in _candidates(sheet):
            if count(other) > 2 * filled and not _flaw(sheet, other):
                raise InputError(
                    f"{sheet.name} has {filled:,} times in {some(columns)}, and {count(other):,} "
                    f"in {some(other)}. Choose with --time."
                )


def _candidates(sheet: Sheet) -> Iterator[list[str]]:
    year, month, day, ordinal = map(sheet.best, ("year", "month", "day", "day_of_year"))
    calendar = year + month + day if year and month and day else year + ordinal if ordinal else []
    for columns in sheet.known("time", "time"):
        if len(columns) == 2 and names.fills(columns[1], "hour") and _clock_parts(sheet):
            columns = columns[:1] + _clock_parts(sheet)
        elif year and len(calendar) > 1 and len(columns) == 1 and _completes(sheet, columns[0]):
            columns = calendar + columns
        yield columns
    if year and len(calendar) > 1:
        clock = _clock_parts(sheet) or sheet.best("hour") or sheet.best("time_of_day")
        yield calendar + clock


def _clock_parts(sheet: Sheet) -> list[str]:
    """The numeric columns of hours, minutes, seconds and milliseconds, up to the first missing."""
    parts: list[str] = []
    for role in _CLOCK_PARTS:
        found = sheet.best(role)
        if found and found == sheet.best("month"):  # "MM" and "mm" differ only in case
            found = [column for column in sheet.cells if names.fills(column, role)][1:][-1:]
        if not found or not mostly_numbers(sheet.cells[found[0]]):
            break
        parts += found
    return parts


def _is_bare_hour(sheet: Sheet, columns: list[str]) -> bool:
    """Whether the clock is a number of hours, with no minutes and no zone."""
    last = columns[-1]
    hourly = len(columns) > 1 and names.fills(last, "hour") and not names.zone_in(last)
    return hourly and mostly_numbers(sheet.cells[last])


def _completes(sheet: Sheet, column: str) -> bool:
    """Whether a column is the time of day for a date that is given in parts.

    A numeric column must correlate with any column of hours, which rules out a temperature `T` or a
    time to fix.
    """
    if not mostly_numbers(sheet.cells[column]):
        return _is_clock(sheet, column)
    if not (hour := _clock_parts(sheet)[:1]):
        return names.fills(column, "time_of_day") and _is_clock(sheet, column)
    both = sheet.cells[[column, *hour]].iloc[:10_000].apply(attempt_numbers)
    return bool(both.corr().to_numpy()[0, 1] > 0.99) and _is_clock(sheet, column)


def _is_clock(sheet: Sheet, column: str) -> bool:
    """Whether a column holds times of day with no date, as text or as numbers."""
    cells = sheet.cells[column]
    if mostly_numbers(cells):
        return bool(attempt_numbers(glance(cells)).between(0, 240_000).mean() > 0.9)
    return bool(glance(cells).str.fullmatch(CLOCK).mean() > 0.5)


def _flaw(sheet: Sheet, columns: list[str]) -> int:
    """How poorly the columns serve as times, from 0 (best) to 4 (not times).

    Dates with times score 0, plain numbers 1, dates alone 2, and times of day alone 3.
    """
    first = sheet.cells[columns[0]]
    if first.dtype.kind == "m" and len(columns) == 1:
        return 0
    seen = glance(first)
    if names.fills(columns[0], "year") and len(columns) > 1:
        if not seen.str.fullmatch(r"(19|20)?\d\d?(\.0)?").mean() > 0.5:
            return 4
        return 0 if len(columns) > (3 if names.fills(columns[1], "month") else 2) else 2
    if len(columns) > 1:
        last = sheet.cells[columns[1]]
        if mostly_numbers(first):
            dated = seen.str.removesuffix(".0").str.fullmatch(_NUMERIC_DATE).mean() > 0.5
        else:
            dated = seen.str.contains(r"\d.*\d").mean() > 0.5
        if mostly_numbers(last):
            if names.fills(columns[1], "second") and first.iloc[:100].is_unique:
                return 4  # a measurement that is made once a day
            return 0 if dated and _is_clock(sheet, columns[1]) else 4
        return 0 if dated and glance(last).str.contains(r"\d[:.h]\d\d").mean() > 0.5 else 4
    if len(seen) < 5 and seen.str.fullmatch(rf"{names.ZONE}|[-+]\d\d?").mean() > 0.5:
        return 4
    if first.dtype.kind != "M" and mostly_numbers(first):
        values = attempt_numbers(seen)
        if values.nunique() <= 2 and values.abs().max() <= 14 and first.count() > 4:
            return 4  # an offset from UTC
        dates_alone = seen.str.removesuffix(".0").str.fullmatch(r"\d{8}|[3-6]\d{4}").all()
        return 2 if dates_alone and names.fills(columns[0], "date") else int(values.max() < 1e4)
    if seen.str.fullmatch(CLOCK).mean() > 0.5 and not seen.str.fullmatch(r"[\d.]+").any():
        return 3
    if seen.str.contains(r"\d:\d\d|\d[ T]\d\d?[.h]\d\d|\dT\d{4}").any():
        return 0
    return 2 if seen.str.contains(r"\d").any() else 4


def half_day_column(sheet: Sheet) -> str | None:
    """The column that holds AM and PM, if one does."""
    for column, cells in sheet.cells.items():
        first = cells.iloc[:100].dropna()
        if cells.dtype == "str" and first.str.fullmatch(HALF_DAY).mean() > 0.9:
            return column
    return None
