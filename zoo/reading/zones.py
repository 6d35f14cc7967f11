"""From the clock on the wall to UTC."""

import contextlib
import datetime
import re
import zoneinfo
from typing import Any

import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.dates import offset_seconds
from movezoo.reading.options import Account
from movezoo.reading.sheet import Sheet

_OFFSET = r"[-+]\d\d?(?::?\d\d)?"


def to_utc(sheet: Sheet, local: pd.Series, ids: pd.Series, account: Account) -> pd.Series:
    """Times that name no zone, in UTC. `local` bears the name of its column."""
    declared = re.search(rf"(?i)(UTC|GMT)({_OFFSET})?", str(local.name))
    stated = declared[0] if declared else "UTC" if any(sheet.known("utc")) else None
    given = account.options.get("timezone")
    zone = time_zone(given or stated or "UTC")
    if not given and not stated:
        account.notes.append("Times that name no zone were read as UTC; --timezone changes that.")
    elif given and stated and zone != time_zone(stated):
        account.warnings.append(
            f"{sheet.name} keeps its times in {stated}, but --timezone had them read as {given}."
        )
    times = local.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if times.count() < local.count():
        either = local.dt.tz_localize(zone, ambiguous=True, nonexistent="NaT")
        sheet.refuse(
            local,
            either.isna() & local.notna(),
            f"did not occur in {zone}, whose clocks went forward then. If the logger ignores "
            "daylight saving, give --timezone a fixed offset such as +01:00.",
        )
        _settle_repeated_hour(times, local, ids)
        if lost := local.count() - times.count():
            account.warnings.append(
                f"{sheet.name} has {lost} times in the hour that daylight saving repeats, and the "
                "order of its rows does not say which are the earlier. They were dropped."
            )
    return times.dt.tz_convert("UTC").dt.tz_localize(None)


def _settle_repeated_hour(times: pd.Series, local: pd.Series, ids: pd.Series) -> None:
    """Fill the gaps in `times` where an animal's rows run in order and the clock steps back."""
    for _, clock in local.dropna().groupby(ids):
        clock = clock if clock.iloc[0] <= clock.iloc[-1] else clock[::-1]
        if times[clock.index].dropna().is_monotonic_increasing:
            unsure = clock[times[clock.index].isna()]
            for _, hour in unsure.groupby(unsure.dt.year):
                with contextlib.suppress(ValueError):
                    times[hour.index] = hour.dt.tz_localize(times.dt.tz, ambiguous="infer")


def time_zone(name: Any) -> datetime.tzinfo:
    """The zone for an IANA name or an offset from UTC."""
    if isinstance(name, datetime.tzinfo):
        return name
    try:
        if re.fullmatch(rf"(?i)(UTC|GMT|Z)?({_OFFSET})?", str(name)):
            return datetime.timezone(datetime.timedelta(seconds=offset_seconds(str(name))))
        return zoneinfo.ZoneInfo(str(name))
    except (ValueError, KeyError, OSError):
        raise InputError(
            f"--timezone {name!r} is not a time zone. "
            "Give a name such as Europe/Madrid, or an offset such as +02:00."
        ) from None
