"""Dates and clock times from text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from movezoo.models.parts.errors import InputError
from movezoo.reading.sheet import Sheet

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_PATTERNS = {
    "dmy": ["%d %m %Y", "%d %m %y", "%d %b %y"],
    "mdy": ["%m %d %Y", "%m %d %y", "%b %d %y"],
    "ymd": ["%y %m %d"],
}
_UNMISTAKABLE = ["%Y %m %d", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y"]
_PARTS = (
    r"(?is)^(?P<before>.*?)T?(?P<clock>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[\s\pZ]*[ap]\.?m\.?)?)"
    r"\s*(?P<zone>(?:Z|UTC|GMT)?(?:[-+]\d\d?(?::?\d\d)?)?)(?P<after>(?:[\s,].*)?)$"
)
_CLOCK = r"(?i)(\d+):(\d\d)(?::([\d.,]+))?\W*([ap])?"


def read_dates(
    sheet: Sheet, text: pd.Series, date_format: str | None
) -> tuple[pd.Series, np.ndarray]:
    """Times with no zone, NaT where unreadable, and which of them an offset has put in UTC."""
    if date_format and date_format not in ORDERS:
        try:
            times = pd.to_datetime(text, format=date_format, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f"--date-format {date_format!r} is not a pattern: {error}.") from None
        return times.dt.tz_localize(None), np.full(len(text), "%z" in date_format.lower())
    cells = pa.array(text)
    for zone in ("UTC", None):  # ISO 8601 throughout, which is common and fast
        try:
            kind = pa.timestamp("us", zone)
            cells[:100].cast(kind)  # a cast that fails is slow, so fail on a few
            values = cells.cast(kind).to_numpy(zero_copy_only=False)
            return pd.Series(values, text.index, copy=False), np.full(len(text), zone is not None)
        except pa.ArrowInvalid:
            pass

    parts = pc.extract_regex(cells, _PARTS)
    before, clock, zone, after = (pc.struct_field(parts, n).to_pandas() for n in range(4))
    day, days = pd.factorize((before + after).fillna(text.reset_index(drop=True)))
    moment, moments = pd.factorize(clock.fillna("0:00"))
    offset, offsets = pd.factorize(zone.fillna(""))
    seconds = _seconds(moments)[moment] - np.array([*map(offset_seconds, offsets)])[offset]
    midnight = _days(sheet, days, date_format).array.take(day, allow_fill=True)
    times = midnight + np.round(seconds * 1e6).astype("timedelta64[us]")
    return pd.Series(times, text.index), (offsets != "")[offset]


def offset_seconds(zone: str) -> float:
    """Seconds east of UTC for "+05:30", "UTC-3" and the like. 0 if there is no offset."""
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)
    if not found:
        return 0
    hours, minutes = int(found[2]), int(found[3] or 0)
    return int(found[1] + "60") * (60 * hours + minutes) if hours < 24 else np.nan


def _seconds(clocks: pd.Index) -> np.ndarray:
    parts = clocks.str.extract(_CLOCK)
    hour, minute, second = (parts[n].str.replace(",", ".").astype(float) for n in range(3))
    hour = hour.where(parts[3].isna(), hour % 12 + 12 * parts[3].isin(["p", "P"]))
    total = 3600 * hour + 60 * minute + second.fillna(0)
    return total.where((minute < 60) & ~(second > 60) & (total <= 86400)).to_numpy()


def _days(sheet: Sheet, days: pd.Index, order: str | None) -> pd.Series:
    """Each distinct date, read in the one order that suits them all."""
    words = pd.Series(days.str.findall(r"\d+|[^\W\d_]+").str.join(" "), dtype="str")
    readings = {name: _reading(words, name) for name in ([order] if order else ORDERS)}
    most = max(reading.count() for reading in readings.values())
    readings = {name: reading for name, reading in readings.items() if reading.count() == most}
    spans = {name: reading.max() - reading.min() for name, reading in readings.items()}
    if "ymd" in spans and spans["ymd"] > min(spans.values()) + pd.Timedelta(days=300):
        del readings["ymd"]  # it would turn the next day into the next year
    first, *others = readings.values()
    for other in others:
        if (differ := first.notna() & (first != other)).any():
            at = int(differ.argmax())
            if pd.isna(other[at]):
                raise InputError(
                    f"{sheet.name} mixes date orders: {days[at].strip()!r} and "
                    f"{days[(first.isna() & other.notna()).argmax()].strip()!r}. "
                    "Write all its dates one way."
                )
            choices = " or ".join(
                f"{reading[at]:%d %B %Y} (--date-format {name}, {ORDERS[name]})"
                for name, reading in readings.items()
                if pd.notna(reading[at])
            )
            raise InputError(
                f"{sheet.name} does not settle the order of its dates: "
                f"{days[at].strip()!r} could be {choices}. Say which."
            )
    return first


def _reading(words: pd.Series, order: str) -> pd.Series:
    dates = pd.Series(pd.NaT, words.index, dtype="datetime64[us]")
    for pattern in _UNMISTAKABLE + _PATTERNS[order]:
        suits = dates.isna() & (words.str.len() == 8 if pattern == "%Y%m%d" else True)
        dates[suits] = pd.to_datetime(words[suits], format=pattern, errors="coerce")
    return dates
