"""Combine a date and a time of day, spread over several columns, into one column."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, filled_down, glance, mostly_numbers
from movezoo.reading.files.sheet import Sheet, are_few
from movezoo.reading.options import Account, unit_named
from movezoo.reading.times.time_columns import HALF_DAY, half_day_column

EXCEL_1970 = 25_569
_HAS_DATE = r"\d[-/. ]\w+[-/. ]\d.*\d:\d\d|\d:\d\d.*\d[-/. ]\w+[-/. ]\d"


def _packed(values: pd.Series) -> pd.Series:
    """Convert numbers of the form HHMMSS to seconds since midnight, or NaN if invalid."""
    hours, minutes, seconds = values // 10_000, values // 100 % 100, values % 100
    return (3600 * hours + 60 * minutes + seconds).where((minutes < 60) & (seconds < 60))


# The ways to write a time of day as a number, and the seconds that each gives.
_FORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "d": lambda values: 86_400 * values,
    "h": lambda values: 3600 * values,
    "hhmm": lambda values: _packed(100 * values).where(values % 1 == 0),
    "min": lambda values: 60 * values,
    "hhmmss": _packed,
    "s": lambda values: values,
    "ms": lambda values: values / 1000,
}


def as_text(cells: pd.Series) -> pd.Series:
    """The cells as text, without ".0" if they are all whole numbers."""
    whole = cells.dtype.kind == "f" and (cells.dropna() % 1 == 0).all()
    return cells.astype("str").str.removesuffix(".0") if whole else cells.astype("str")


def joined(sheet: Sheet, columns: list[str], account: Account) -> tuple[pd.Series, list[str]]:
    """Join a date and a time of day, or their parts. Returns the cells and the columns used."""
    if len(columns) == 1:
        cells = sheet.cells[columns[0]]
    elif "%" in account.options.get("date_format", ""):
        first, *others = (as_text(sheet.cells[column]) for column in columns)
        cells = first.str.cat(others, sep=" ")
    else:
        count = _date_columns(sheet, columns)
        day = _date(sheet, columns[:count])
        for column in columns[::-1] if count == 1 else ():
            text = _bare_clock(sheet.cells[column]) if column != columns[0] else day
            if glance(text).str.contains(_HAS_DATE).mean() > 0.5:
                return joined(sheet, [column], account)
        if columns[count:]:
            clock = _clock(sheet, columns[count:], day, account)
        else:  # the time of day is the day's fractional part
            last = sheet.cells[columns[-1]]
            clock = _as_clock(86_400 * (attempt_numbers(last) % 1), last, decimals=3)
        cells = day + " " + clock
    if (half := half_day_column(sheet)) and half not in columns and _lacks_half_day(cells):
        cells, columns = cells + " " + sheet.cells[half].fillna("?"), [*columns, half]
    return cells.rename(" ".join(columns)), columns


def _lacks_half_day(cells: pd.Series) -> bool:
    """Whether the text ends in a time whose hours suggest a 12-hour clock with no AM or PM."""
    if cells.dtype != "str":
        return False
    hours = glance(cells).str.extract(r"(\d+):\d\d(?::[\d.,]+)?$")[0].dropna().astype(int)
    return bool(hours.between(1, 12).mean() > 0.97 or hours.le(11).mean() > 0.97)


def _date_columns(sheet: Sheet, columns: list[str]) -> int:
    """How many columns make the date: 1, 2 (year and day of year) or 3 (year, month and day)."""
    first = glance(as_text(sheet.cells[columns[0]].dropna().iloc[:100]))
    if not first.str.fullmatch(r"(19|20)?\d\d?").mean() > 0.5:
        count = 1
    else:
        count = 2 if names.fills(columns[1], "day_of_year") or len(columns) == 2 else 3
    if len(columns) > count + 4:
        raise InputError("--time takes one column, DATE,TIME, or parts as YEAR,MONTH,DAY,HOUR.")
    return count


def _date(sheet: Sheet, columns: list[str]) -> pd.Series:
    first, *others = (as_text(filled_down(sheet.cells[column])) for column in columns)
    if others:
        year = attempt_numbers(first)
        year = as_text(year.mask(year < 100, year + np.where(year < 69, 2000, 1900)))
        if len(others) == 2:
            return first.mask(year.notna(), year) + "-" + others[0] + "-" + others[1]
        start = pd.to_datetime(year, format="%Y", errors="coerce")
        ordinal = attempt_numbers(others[0])
        days = start + pd.to_timedelta(ordinal.where(ordinal.between(1, 366)) // 1 - 1, "D")
        return days.dt.strftime("%Y-%m-%d").fillna(first + " day " + others[0])
    if glance(first).str.fullmatch(r"[3-6]\d{4}").mean() > 0.9:
        serial = attempt_numbers(first.where(first.str.fullmatch(r"[3-6]\d{4}")))
        return pd.to_datetime(serial - EXCEL_1970, unit="D").dt.strftime("%Y-%m-%d").fillna(first)
    return first.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "", regex=True)


def _bare_clock(cells: pd.Series) -> pd.Series:
    """Without the date that a spreadsheet or a duration puts before a time of day."""
    return as_text(cells).str.replace(r"^(0 days|1899-12-3.|1900-01-01)[ T]", "", regex=True)


def _clock(sheet: Sheet, columns: list[str], day: pd.Series, account: Account) -> pd.Series:
    first, *others = (sheet.cells[column] for column in columns)
    if not mostly_numbers(first):
        text = _bare_clock(first)
        text = text.str.cat([*map(as_text, others)], " ") if others else text
        return text.str.replace(
            rf"^(\d\d?)\s*({HALF_DAY[4:]})$", r"\1:00 \2", case=False, regex=True
        )
    if others:
        seconds: pd.Series = 0
        for cells, size in zip([first, *others], (3600, 60, 1, 0.001), strict=False):
            values = attempt_numbers(cells)
            seconds += size * values.where(values.between(0, 1000 if size < 1 else 60))
    else:
        values = attempt_numbers(first)
        seconds = _FORMS[_form(sheet, first, values, day.nunique(), account)](values)
    return _as_clock(seconds, first, decimals=6)


def _as_clock(seconds: pd.Series, cells: pd.Series, decimals: int) -> pd.Series:
    """Format seconds since midnight as text. An invalid value becomes its cell followed by "?"."""
    codes, distinct = pd.factorize(seconds.where(seconds.between(0, 86_400)).round(decimals))
    text = [f"{s // 3600:02.0f}:{s // 60 % 60:02.0f}:{s % 60:09.6f}" for s in distinct]
    clock = pd.Series(pd.array(text, dtype="str").take(codes, allow_fill=True), cells.index)
    return clock.fillna(as_text(cells) + "?")


def _form(sheet: Sheet, cells: pd.Series, values: pd.Series, days: int, account: Account) -> str:
    """Which of `_FORMS` a column of numbers has."""
    name, distinct = str(cells.name), pd.Series(values.dropna().unique())
    given = account.options.get("time_unit", "")
    if stated := unit_named(given):
        return stated.replace("excel", "d")
    if packed := re.search("hhmm(ss)?", names.key(name)):
        return "d" if values.max() < 1 else packed[0]  # a spreadsheet has dropped the format
    if stated := next(filter(None, map(unit_named, names.words(name)[-1:])), None):
        stated = None if stated == "d" else stated  # as in "time of day"
    if re.search("^sec|^sod$", names.key(name)):
        stated = "s"
    spans = {}
    for form, to_seconds in _FORMS.items():
        seconds = to_seconds(values)
        sound = seconds.between(0, 86_400)
        if are_few(values.count() - sound.sum(), values.count()):
            spans[form] = seconds[sound].max() - seconds[sound].min()
    hourly = stated == "h" or names.fills(name, "hour")
    if stated and not hourly:
        return stated
    if hourly and "h" in spans:
        return "h"
    padded = glance(as_text(cells))
    for form, width in (("hhmm", 4), ("hhmmss", 6)):
        if form in spans and padded.str.fullmatch(rf"0\d{{{width - 1}}}").any():
            return form
    if len(spans) > 1:
        spans.pop("ms", None)
    if not spans:
        return "hhmmss"  # so that the cells are refused as they are read
    form, *rivals = spans
    # About 4 in 10 counts of minutes or seconds are not valid as HHMM or HHMMSS, so 20 distinct
    # values that are all valid are strong evidence.
    by_digits = form.startswith("hh") and len(distinct) >= 20
    fills_days = days > 1 and spans[form] > 6 * 3600
    close = {"hhmm": "min", "hhmmss": "s"}.get(form) in rivals
    if not rivals or by_digits or (fills_days and not close) or (form == "d" and values.max() < 1):
        return form
    raise InputError(
        f"In {sheet.name}, the numbers in {name!r} could be digits of a clock (--date-format "
        f"'%Y-%m-%d %H%M%S', for example) or time since midnight (--time-unit s, for example). "
        "Say which."
    )
