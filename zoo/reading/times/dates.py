"""Parse dates and times of day from text."""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import attempt_numbers, glance
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.names import ZONE, key
from movezoo.reading.times.zones import time_zone, zone_called

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_PATTERNS = {
    "dmy": ["%d %m %Y", "%d %m %y", "%d %b %y"],
    "mdy": ["%m %d %Y", "%m %d %y", "%b %d %y"],
    "ymd": ["%y %m %d"],
}
_UNMISTAKABLE = [
    *("%Y %m %d", "%Y%m%d", "%Y %b %d", "%Y %B %d"),
    *("%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y"),
]
_PARTS = (
    r"(?is)^(?P<before>.*?)T?(?P<clock>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"(?:[\s\pZ]*[ap]\.?[\s\pZ]?m\.?)?)(?P<after>(?:[^\d:.].*)?)$"
)
_ZONE = rf"(?i)^\s*[(\[]?((?:{ZONE}|Z|[-+]\d\d?(?::\d\d)?)(?![a-z\d]))[)\]]?(?:\s*[(\[].*[)\]])?"
_CLOCK = r"(?i)(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>[\d.,]+))?\W*(?:(?P<half>[ap])\W*m)?"
# Patterns for times written without colons (18.30.05, 18h30, T183005), and their replacements.
_OTHER_CLOCKS = {
    r"(\d[ T,]+\d\d?)\.(\d\d)\.(\d\d(?:[.,]\d+)?(?:[^\d.].*)?)$": r"\1:\2:\3",
    r"(\d[ T,]+\d\d?) ?[hH] ?(\d\d) ?[mM] ?(\d\d)[sS]?": r"\1:\2:\3",
    r"(\d[ T,]+\d\d?)(?:\.| ?[hH] ?)(\d\d(?:[^\d.].*)?)$": r"\1:\2",
    r"^(\d{8}|\S{8,11})[ T_](\d\d)(\d\d)(\d\d(?:\D.*)?)$": r"\1 \2:\3:\4",
    r"^(\d{8}|[\d./-]{8,10})[ T_](\d\d)(\d\d(?:\D.*)?)$": r"\1 \2:\3",
}
_CAMERA_DATE = r"^(\d{4}):(\d\d):(\d\d)"
_WEEKDAY = r"(?i)\b(?:mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs)?(?:day|nesday|urday)?\b"


def read_dates(
    sheet: Sheet, text: pd.Series, date_format: str | None, timezone: Any = None
) -> tuple[pd.Series, np.ndarray]:
    """Parse text as naive times, with NaT where it is unreadable.

    Also returns which cells named a zone or an offset, and so were converted to UTC.
    """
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
            cells[:100].cast(kind)  # a failed cast is slow, so try a few cells first
            values = cells.cast(kind).to_numpy(zero_copy_only=False)
            return pd.Series(values, text.index, copy=False), np.full(len(text), zone is not None)
        except pa.ArrowInvalid:
            pass

    seen = glance(text)
    if seen.str.match(_CAMERA_DATE).any():
        text = text.str.replace(_CAMERA_DATE, r"\1-\2-\3", regex=True)
    if not seen.str.contains(r"\d:\d\d").mean() > 0.5:
        for pattern, colons in _OTHER_CLOCKS.items():
            text = text.str.replace(pattern, colons, regex=True)
    if text.hasnans:
        times, zoned = read_dates(sheet, text.dropna(), date_format, timezone)
        return times.reindex(text.index), text.index.isin(times.index[zoned])
    head, heads, rest, rests = _cut_before_clock(text)
    before, clock, after = _extract(rests, _PARTS)
    tail, tails = pd.factorize(after.fillna(""))
    zones = tails.str.extract(_ZONE)[0].fillna("").to_numpy()
    before = before.fillna(rests.to_series(index=before.index))
    before += tails.str.replace(_ZONE, " ", regex=True).array.take(tail)
    ending, endings = pd.factorize(before)
    day, pairs = pd.factorize(head * len(endings) + ending[rest])
    days = heads[pairs // len(endings)] + endings[pairs % len(endings)]
    since = np.round(clock_seconds(clock.fillna("0:00")) * 1e6).astype("timedelta64[us]")
    dates = _days(sheet, days, date_format, _order_in(str(text.name)))
    times = pd.Series(dates.to_numpy()[day] + since[rest], text.index)
    for name in set(zones) - {""}:
        own = (zones == name)[tail][rest]
        times[own] = _in_utc(sheet, times[own], name, timezone)
    return times, (zones != "")[tail][rest]


def _cut_before_clock(text: pd.Series) -> tuple[np.ndarray, pd.Index, np.ndarray, pd.Index]:
    """Cut each cell before its time of day. Returns the codes and distinct values of each half.

    Dates and clocks each repeat, so far fewer cells are parsed if they can be cut at one place.
    """
    cut = text.iloc[0].partition(":")[0].rfind(" ") + 1
    head, heads = pd.factorize(text.str[:cut])
    if not heads.str.fullmatch("[^:]* ").all():
        cut, head, heads = 0, np.zeros(len(text), int), pd.Index([""], dtype="str")
    return head, heads, *pd.factorize(text.str[cut:])


def _extract(text: pd.Index, pattern: str) -> list[pd.Series]:
    """The named groups, which Arrow finds faster than pandas. One that is left out is empty."""
    groups = pc.extract_regex(pa.array(text, pa.large_string()), pattern).flatten()
    return [group.to_pandas().astype("str") for group in groups]


def _in_utc(sheet: Sheet, times: pd.Series, name: str, timezone: Any) -> pd.Series:
    if re.search(r"[-+]\d", name) and "/" not in name:
        with contextlib.suppress(InputError):
            return times - time_zone(name).utcoffset(None)
        return times.where(times.isna())  # an impossible offset makes the cell unreadable
    zone = zone_called(name, timezone and time_zone(timezone), f"{sheet.name} has times in")
    times = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    return times.dt.tz_convert(None)


def clock_seconds(clocks: pd.Series) -> np.ndarray:
    """The seconds since midnight of text such as "18:30" or "6:30:05 p.m.". NaN for any other."""
    codes, distinct = pd.factorize(clocks)
    *digits, half = _extract(distinct, _CLOCK)
    hour, minute, second = (
        attempt_numbers(d.replace("", "0").str.replace(",", ".")) for d in digits
    )
    hour = hour.where((half == "") | (hour > 12), hour % 12 + 12 * half.isin(["p", "P"]))
    total = 3600 * hour + 60 * minute + second
    total = total.where((minute < 60) & ~(second > 60) & (total <= 86400))
    return np.r_[total.to_numpy(float), np.nan][codes]


def _order_in(name: str) -> str | None:
    """The date order that a header gives, such as "dmy" for "Date (dd/mm/yyyy)", or None."""
    found = re.search(r"dd?mm?yy|mm?dd?yy|yymm?d", key(name))
    return "".join(dict.fromkeys(found[0])) if found else None


def _days(sheet: Sheet, days: pd.Index, order: str | None, stated: str | None) -> pd.Series:
    """Parse distinct dates in the one order of day, month and year that suits them all.

    If several orders do, the one `stated` in the header decides. The header cannot overrule the
    dates, since a spreadsheet may rewrite them and leave the header unchanged.
    """
    plain = days.str.replace(rf"{_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b|\bat\b", "", regex=True)
    plain = plain.str.replace(r"(?i)\bsept\b", "Sep", regex=True)
    plain = plain.str.replace(r"^\s*(\d\d?)(\d\d)(\d\d)\s*$", r"\1 \2 \3", regex=True)
    words = pd.Series(plain.str.findall(r"\d+|[^\W\d_]+").str.join(" "), dtype="str")
    readings = {name: _reading(words, name) for name in ([order] if order else ORDERS)}
    most = max(reading.count() for reading in readings.values())
    if stated in readings and readings[stated].count() == words.str.contains(r"\d").sum():
        return readings[stated]
    best = next(reading for reading in readings.values() if reading.count() == most)
    # One date in another order is a bad cell. Two show that the order changes.
    readings = {
        name: reading
        for name, reading in sorted(readings.items(), key=lambda item: -item[1].count())
        if reading.count() == most or (name != "ymd" and (reading.notna() & best.isna()).sum() > 1)
    }
    spans = {name: reading.max() - reading.min() for name, reading in readings.items()}
    if "ymd" in spans and spans["ymd"] > min(spans.values()) + pd.Timedelta(days=300):
        del readings["ymd"]  # it would put consecutive days a year apart
    first, *others = readings.values()
    for other in others:
        if (differ := first.notna() & (first != other)).any():
            at = int((differ & other.isna() if (differ & other.isna()).any() else differ).argmax())
            if pd.isna(other[at]):
                raise InputError(
                    f"{sheet.name} mixes date orders: {days[at].strip()!r} and "
                    f"{days[(first.isna() & other.notna()).argmax()].strip()!r}. "
                    "Write all its dates one way, and name that with --date-format."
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
        if suits.any():
            dates[suits] = pd.to_datetime(words[suits], format=pattern, errors="coerce")
    return dates
