"""Date errors that the order of the rows reveals, such as swapped days and months.

They are checked in local time, before conversion to UTC.
"""

import datetime

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import glance
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account
from movezoo.reading.times.dates import clock_seconds
from movezoo.reading.times.time_columns import CLOCK
from movezoo.reading.times.zones import row_zones, time_zone, zone_called

_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
_LEAP = 20 * _DAY  # less than any swap of day and month moves a date
_LOOKED_AT = 20_000  # rows


def _steps(times: pd.Series, ids: pd.Series) -> np.ndarray:
    """The time between each animal's consecutive rows, negated if most steps go backwards."""
    steps = times.dropna().groupby(ids, sort=False).diff().dropna().to_numpy()
    return steps if (steps > 0 * _DAY).sum() >= (steps < 0 * _DAY).sum() else -steps


def unswapped(sheet: Sheet, times: pd.Series, ids: pd.Series) -> pd.Series:
    """Undo a spreadsheet's swap of day and month, which affects only the days up to the 12th.

    Raises `InputError` if only some of those days are swapped, since it is unknown which.
    """
    values = times.dropna().to_numpy() if times.hasnans else times.to_numpy()
    if len(values) < 3 or np.ptp(values) < _LEAP:
        return times
    number = values.astype("datetime64[us]", copy=False).view(np.int64) // 86_400_000_000
    days = pd.DatetimeIndex(np.sort(pd.unique(number)).astype("datetime64[D]"))
    swapped = _swap(days)
    # Look for pairs of days that are consecutive only after the swap. A pair is an anchor if one of
    # its days is after the 12th, and so cannot have been swapped.
    gained = _pairs(swapped).difference(_pairs(days))
    anchors = ((gained.day > 12) | ((gained + _DAY).day > 12)).sum()
    closer = anchors and len(_pairs(swapped)) >= max(2 + len(_pairs(days)), len(days) * 2 / 3)
    leaps = np.flatnonzero(np.abs(np.diff(number)) >= _LEAP / _DAY)
    own = ids[times.notna()] if times.hasnans else ids
    if len(leaps) > len(values) / 2:  # the rows are in no order, or days apart
        leaps = leaps[:0]
    leaps = leaps[own.iloc[leaps].to_numpy() == own.iloc[leaps + 1].to_numpy()]
    before, after = (pd.DatetimeIndex(values[leaps + n]) for n in (0, 1))
    ends = [(_swap(before), after), (before, _swap(after)), (_swap(before), _swap(after))]
    step = np.median(np.abs(np.diff(values[:_LOOKED_AT])))
    reach = min(max(3 * step, 12 * _HOUR), 3 * _DAY)
    healed = np.any([abs(end - start) <= reach for start, end in ends], axis=0)
    # Swapping would also close the gaps between monthly visits on a fixed day, but those never go
    # back in time or fall after the 12th.
    telling = (before.day > 12) | (after.day > 12) | ((after > before) != (values[-1] > values[0]))
    if not closer and not ((healed & telling).any() and healed.sum() >= max(2, len(leaps) / 2)):
        return times
    if (abs(ends[2][1] - ends[2][0]) <= 3 * _DAY)[healed].all() and len(gained):
        mended = pd.Series(_swap(pd.DatetimeIndex(times)), times.index, name=times.name)
        if closer or (abs(_steps(mended, ids)) >= _LEAP).sum() <= (~healed).sum():
            sheet.notes.append(
                f"In {sheet.name}, the dates up to the 12th had day and month swapped, as a "
                "spreadsheet leaves them, and were put back; --date-format ymd leaves them."
            )
            return mended
    at = np.argmax(healed) if healed.any() else None
    where = "" if at is None else f" from {before[at]:%d %B %Y} to {after[at]:%d %B %Y}"
    raise InputError(
        f"In {sheet.name}, time jumps{where}, as it does where day and month are swapped in some "
        "rows. Export the file again. If the dates are right, give --date-format ymd or a pattern."
    )


def _swap(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    codes, days = pd.factorize(times.normalize())
    shifts = [d.replace(month=d.day, day=d.month) - d if d.day <= 12 else d - d for d in days]
    return times + pd.to_timedelta(shifts).take(codes, fill_value=pd.NaT)


def _pairs(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The days whose next day is also in `days`."""
    return days[(days + _DAY).isin(days)]


def on_the_clocks_date(
    sheet: Sheet, times: pd.Series, columns: list[str], ids: pd.Series, account: Account
) -> pd.Series | None:
    """Correct times whose date column is local while their clock column names another zone.

    Returns the times in the clock's zone, or None if they need no correction.
    """
    date, clock = columns[0], columns[-1]
    date_zone, clock_zone = names.zone_in(date), names.zone_in(clock)
    if date_zone and (names.is_local(clock) or clock_zone):
        if not _alike(date_zone, clock_zone, sheet):
            raise InputError(
                f"In {sheet.name}, {date!r} and {clock!r} are in different zones. Name a date and "
                "a clock of one zone with --time DATE,TIME."
            )
        return None
    if not clock_zone:
        return None
    zone = zone_called(clock_zone, datetime.UTC, sheet.name)
    utc = times - zone.utcoffset(times.min())
    if (offset := _local_offsets(sheet, utc, columns, account)) is None:
        if names.is_local(date):
            raise InputError(
                f"In {sheet.name}, {date!r} is local and {clock!r} is not. Give the zone of the "
                "dates with --timezone."
            )
        return None
    # The date is local, so the combined time may be wrong by a whole day.
    moved = times + (times.dt.normalize() - (utc + offset).dt.normalize())
    if not names.is_local(date) and _false_midnights(moved, ids) >= _false_midnights(times, ids):
        return None
    account.notes.append(f"{date!r} is local, and was moved to the zone of {clock!r}.")
    return moved


def refuse_false_midnights(
    sheet: Sheet, times: pd.Series, columns: list[str], ids: pd.Series
) -> None:
    """Raise `InputError` if the time of day keeps wrapping round while the date stays the same."""
    times, ids = times.iloc[:_LOOKED_AT], ids.iloc[:_LOOKED_AT]
    half_days = not (times.dt.hour > 12).any()
    if len(columns) == 1 and not half_days:
        return
    count = _false_midnights(times, ids)
    if count < (1 if len(columns) > 1 and names.zone_in(columns[-1]) else 2):
        return
    if count > (abs(_steps(times.dt.normalize(), ids)) > 0 * _DAY).sum() / 4:
        mend = (
            "It may have lost AM and PM. Export the file again with them, or with 24 hours."
            if half_days
            else "If the dates are local and the clock is UTC, have the clock's name say UTC and "
            "give the dates' zone with --timezone."
        )
        raise InputError(
            f"In {sheet.name}, the clock in {columns[-1]!r} starts again while the date stays the "
            f"same. {mend}"
        )


def _alike(first: str, second: str | None, sheet: Sheet) -> bool:
    zones = (zone_called(name, datetime.UTC, sheet.name) for name in (first, second or first))
    return second is not None and len({*zones}) == 1


def _false_midnights(times: pd.Series, ids: pd.Series) -> int:
    """How often the clock of rows that are in order goes back by nearly a day, or half a day."""
    steps = _steps(times.iloc[:_LOOKED_AT], ids.iloc[:_LOOKED_AT])
    back = steps < 0 * _DAY
    if not back.any() or back.mean() > 0.3:
        return 0
    usual = np.median(steps[steps > 0 * _DAY])
    # If the missing day or half day is added back, such a step has an ordinary length.
    restored = [steps[back] + hours * _HOUR for hours in (12, 24)]
    return int(np.any([(s > 0 * _DAY) & (s <= 2 * usual) for s in restored], axis=0).sum())


def _local_offsets(
    sheet: Sheet, utc: pd.Series, columns: list[str], account: Account
) -> pd.Series | None:
    """How far local time is ahead of UTC, by a column of zones, --timezone or a second clock."""
    zones, given = row_zones(sheet, account), account.options.get("timezone")
    if zones is None and given:
        zones = pd.Series([time_zone(given)], utc.index[:1]).reindex(utc.index).ffill()
    if zones is not None:
        codes, distinct = pd.factorize(zones)
        aware = utc.dt.tz_localize("UTC")
        walls = [
            aware[codes == n].dt.tz_convert(z).dt.tz_localize(None) for n, z in enumerate(distinct)
        ]
        return pd.concat(walls).reindex(utc.index) - utc
    for (column,) in sheet.known("time_of_day"):
        cells = sheet.cells[column].astype("str")
        if column not in columns and glance(cells).str.fullmatch(CLOCK).mean() > 0.5:
            wall = pd.Series(pd.to_timedelta(clock_seconds(cells), "s"), cells.index)
            hours = ((wall - (utc - utc.dt.normalize())) / _HOUR * 4).round() / 4
            # Two times of day cannot distinguish UTC+13 from UTC-11. The range is chosen because
            # more animals are tracked in New Zealand and Hawaii than in Samoa and on Kiritimati.
            hours = (hours + 10.5) % 24 - 10.5
            return pd.to_timedelta(hours.ffill().bfill(), "h")
    return None
