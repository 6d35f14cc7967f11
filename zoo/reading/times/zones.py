"""Time zones: convert local times to UTC."""

import contextlib
import datetime
import functools
import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, glance, labels, mostly_numbers, sample
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account, unit_named

_OFFSET = r"(?i)(?:UTC|GMT|Z)?(?:([-+])(\d\d?)(?::?(\d\d)(?::00)?|[.,](\d\d?))?h?)?"
_HOURS = r"[-+]?(0?\d|1[0-4])([.,](0+|50?|75))?|[-+]\d\d?:\d\d"
_UNKNOWN_ZONE = (
    r"[(\[]((?!LMT|GPST)[A-Z]{1,4}T|(?i:(?:eastern|central|mountain|pacific)[a-z ]*"
    r"|[a-z ]+ (?:standard|daylight|summer) time))[)\]]"
)
_TITLE = r"(?i)(?:time ?zone|\b(?:UTC|GMT) offset|\btimes? (?:are(?: in)?|in))\b(.*)"
_GIVE = "Give --timezone a name such as Europe/Madrid, or an offset such as +02:00."


def to_utc(
    sheet: Sheet, local: pd.Series, column: str, ids: pd.Series, account: Account
) -> pd.Series:
    """Convert to UTC the times whose cells name no zone. `column` holds their time of day."""
    given = account.options.get("timezone")
    if is_movebank_time(sheet, column):
        if given:
            account.notes.append(f"Movebank keeps {column!r} in UTC, so --timezone leaves it.")
        return local
    stated = names.zone_in(column) or names.zone_in(str(local.name))
    own = not (stated or _has_local_twin(sheet, column))
    if own and (zones := row_zones(sheet, account)) is not None:
        return _by_row(sheet, local, zones, ids, account)
    stated = stated or _zone_in_titles(sheet)
    if stated and not given:
        zone = zone_called(stated, None, f"{sheet.name} keeps its times in")
        if stated.isalpha() and stated.upper() not in ("UTC", "GMT"):
            account.notes.append(f"{stated} was read as {zone} all year; --timezone changes that.")
        return _localised(sheet, local, zone, ids, account)
    if not given:
        if unknown := re.search(_UNKNOWN_ZONE, column):
            raise InputError(f"{sheet.name} keeps its times in {unknown[1]!r}. {_GIVE}")
        if names.is_local(column):
            account.warnings.append(f"{column!r} is local time, but was read as UTC. {_GIVE}")
        else:
            account.notes.append(
                "Times that name no zone were read as UTC; --timezone changes that."
            )
        return local
    zone = time_zone(given)
    if stated and not _offset_called(stated, zone) and zone != zone_called(stated, zone, ""):
        account.warnings.append(
            f"{sheet.name} keeps its times in {stated}, but --timezone had them read as {given}."
        )
    return _localised(sheet, local, zone, ids, account)


def _has_local_twin(sheet: Sheet, column: str) -> bool:
    """Whether another column is the local time, to which a column of zones then belongs."""
    twins = (name for name in sheet.header if names.is_local(name) and names.fills(name, "time"))
    return not names.is_local(column) and any(twins)


def _by_row(
    sheet: Sheet, local: pd.Series, zones: pd.Series, ids: pd.Series, account: Account
) -> pd.Series:
    """Convert each time from its row's zone. --timezone overrules a column with only one zone."""
    sheet.refuse(local, local.notna() & zones.isna(), f"has no zone beside it. {_GIVE}")
    codes, distinct = pd.factorize(zones)
    column = zone_column(sheet)
    if len(distinct) > 1 or not (given := account.options.get("timezone")):
        account.notes.append(f"Each time was read in the zone that {column!r} gives it.")
        parts = (
            _localised(sheet, local[codes == n], z, ids, account) for n, z in enumerate(distinct)
        )
        return pd.concat(parts).reindex(local.index)
    wanted = _localised(sheet, local, time_zone(given), ids, account)
    own = local.dt.tz_localize(distinct[0], ambiguous="NaT", nonexistent="NaT").dt.tz_convert(None)
    if (own.notna() & (own != wanted)).any():
        account.warnings.append(
            f"{sheet.name} has another zone in {column!r}, but its times were read in --timezone."
        )
    return wanted


def is_movebank(sheet: Sheet) -> bool:
    return any(names.is_listed(name, "movebank") for name in sheet.header)


def is_movebank_time(sheet: Sheet, column: str) -> bool:
    listed = names.is_listed(column, "movebank_utc") and not names.unit(column)
    return listed and is_movebank(sheet)


def _zone_in_titles(sheet: Sheet) -> str | None:
    """The zone in a line above the header such as "Time zone: UTC+2"."""
    for line in sheet.titles:
        if found := re.search(_TITLE, line):
            said = found[1].strip(' \t\r:=,;"')
            if re.fullmatch(_HOURS, said):
                return "UTC" + said if said[0] in "+-" else "UTC+" + said
            unknown = re.search(_UNKNOWN_ZONE, f"({said})")
            if zone := names.zone_in(said) or (unknown[1] if unknown else None):
                return zone
    return None


def zone_column(sheet: Sheet) -> str | None:
    """The column of each row's zone or offset, which is known by its name or by what it holds."""
    for column in sheet.best("time_zone"):
        cells = sheet.cells[column]
        # So many distinct numbers are a sensor's `tz` axis.
        if not (mostly_numbers(cells) and len(glance(cells)) > 24):
            return column
    for column in sheet.cells:
        if not (_is_offset(sheet, column) or {"utc", "gmt"} & {*names.words(column)}):
            continue
        if any(
            names.fills(column, part)
            for part in ("year", "month", "day", "hour", "minute", "second")
        ):
            continue
        seen = glance(sheet.cells[column])
        if 0 < len(seen) <= 4 and seen.str.fullmatch(rf"{names.ZONE}|{_HOURS}").all():
            return column
    for column, cells in sheet.cells.items():
        first = cells.iloc[:20].dropna().tolist() if cells.dtype == "str" else []
        # Alone, an abbreviation or a signed number may be anything: "CAT", "WEST", "-1200".
        short = "^[^a-z]+$" if names.key(column) == "zone" else "^(?!WE)[A-Z]{1,2}[ESD]T$"
        sign = f"(?i:UTC|GMT)|[/:]|{short}"
        likely = first and all(re.fullmatch(names.ZONE, c) and re.search(sign, c) for c in first)
        if likely and sample(cells).str.fullmatch(names.ZONE).mean() > 0.9:
            return column
    return None


def _is_offset(sheet: Sheet, column: str) -> bool:
    """Whether a column that is only called an offset changes as seldom as a zone does."""
    if not names.fills(column, "offset") or sheet.best("fastloc"):
        return False
    first = sheet.cells[column].iloc[:1000].dropna()
    return bool((first != first.shift()).sum() <= 2 + len(first) / 20)


def row_zones(sheet: Sheet, account: Account) -> pd.Series | None:
    """Each row's zone from a column of zones, or None. --timezone fills in unclear cells."""
    if not (column := zone_column(sheet)):
        return None
    cells, given = sheet.cells[column], account.options.get("timezone")
    given = given and time_zone(given)
    text = labels(cells)
    if mostly_numbers(cells) and not glance(text).str.fullmatch(r"[-+]\d{4}").all():
        text = _numeric_offsets(cells).fillna(text)
    codes, distinct = pd.factorize(text)
    zones: list[Any] = []
    for code, name in enumerate(distinct):
        try:
            zones.append(zone_called(name, given, f"{sheet.name}, column {column!r}, has"))
        except InputError:
            if not given and (codes == code).mean() > 0.05:
                raise
            zones.append(given)
    found = pd.Series(np.array([*zones, given], object)[codes], cells.index)
    return found.ffill().bfill()


def _numeric_offsets(cells: pd.Series) -> pd.Series:
    """Offsets that are numbers of hours, minutes or seconds, as text. NaN if that is unclear."""
    values = attempt_numbers(cells)
    unit = unit_named(names.words(str(cells.name))[-1])
    size = values[values != 0].abs()
    if unit == "h" or not size.median() > 14:
        # No zone is 0.3 or 0.45 of an hour off, so 5.30 is 5:30.
        part = (values % np.sign(values)).round(2).fillna(0)
        minutes = (60 * values + 40 * part * part.abs().isin([0.3, 0.45])).round()
    elif unit == "s" or (size >= 1800).all():
        minutes = values / 60
    elif unit == "min" or not (size % 100).isin([0, 30, 45]).all():
        minutes = values
    else:
        minutes = values * np.nan  # ambiguous: 600 may be 06:00, or 600 minutes
    text = {
        m: f"{'-+'[m >= 0]}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}"
        for m in minutes[minutes % 15 == 0].unique().tolist()
    }
    return minutes.map(text).astype("str")


def zone_called(name: str, given: datetime.tzinfo | None, where: str) -> datetime.tzinfo:
    """The zone that a file calls `name`. The user's zone, `given`, resolves an ambiguous one."""
    meanings = [offset for offset, listed in names.ZONES.items() if name.upper() in listed]
    if given and meanings and (own := _offset_called(name, given)):
        return own
    if len(meanings) > 1:
        if given:
            return given
        raise InputError(f"{where} {name!r}, which may be UTC{' or UTC'.join(meanings)}. {_GIVE}")
    try:
        return time_zone(meanings[0] if meanings else name)
    except InputError:
        if given:
            return given
        raise InputError(f"{where} {name[:60]!r}, which is not one clear zone. {_GIVE}") from None


def _offset_called(name: str, zone: datetime.tzinfo) -> datetime.tzinfo | None:
    """The fixed offset of `zone`'s standard or summer time, if `name` is its abbreviation."""
    for month in (1, 7):
        season = datetime.datetime(2020, month, 15, tzinfo=zone)
        if season.tzname() == name.upper() and name.upper() not in ("UTC", "GMT"):
            return datetime.timezone(season.utcoffset() or datetime.timedelta())
    return None


def _localised(
    sheet: Sheet, local: pd.Series, zone: datetime.tzinfo, ids: pd.Series, account: Account
) -> pd.Series:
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
    """Resolve, in place, the ambiguous times in the hour that repeats when the clocks go back.

    That is possible only where an animal's rows are in order.
    """
    for _, clock in local.dropna().groupby(ids):
        clock = clock if clock.iloc[0] <= clock.iloc[-1] else clock[::-1]
        if times[clock.index].dropna().is_monotonic_increasing:
            unsure = clock[times[clock.index].isna()]
            for _, hour in unsure.groupby(unsure.dt.year):
                with contextlib.suppress(ValueError):
                    times[hour.index] = hour.dt.tz_localize(times.dt.tz, ambiguous="infer")


def time_zone(name: Any) -> datetime.tzinfo:
    """The zone for an IANA name or an offset from UTC, such as "+05:30", "GMT - 5" or "UTC+5.5"."""
    if isinstance(name, datetime.tzinfo):
        return name
    plain = re.sub(r"[\s_]", "", re.sub("[\u2212\u2013]|minus", "-", str(name))).replace(
        "plus", "+"
    )
    try:
        if found := re.fullmatch(_OFFSET, plain):
            sign, hours, minutes, decimals = found.groups("0")
            if decimals in ("30", "45"):  # no zone is 0.3 or 0.45 of an hour off
                minutes, decimals = decimals, "0"
            offset = datetime.timedelta(hours=float(f"{hours}.{decimals}"), minutes=int(minutes))
            return datetime.timezone(-offset if sign == "-" else offset)
        return zoneinfo.ZoneInfo(_iana_names().get(str(name).lower(), str(name)))
    except (ValueError, KeyError, OSError):
        raise InputError(f"--timezone {name!r} is not a time zone. {_GIVE}") from None


@functools.cache
def _iana_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}
