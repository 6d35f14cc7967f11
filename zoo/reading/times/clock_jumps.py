"""Repair clock jumps of years: GPS week rollovers, clock resets and mistyped years."""

import itertools

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.files.sheet import are_few
from movezoo.reading.options import some
from movezoo.reading.rows import Rows

_DAY = np.timedelta64(1, "D")
_ROLLOVER = 1024 * 7 * _DAY  # after which a GPS receiver's count of weeks starts again
_FAR, _NEAR = 300 * _DAY, 30 * _DAY
# The dates from which clocks restart after a reset, including those misread from two-digit years.
_EPOCHS = np.array(
    [
        *("1900-01-01", "1904-01-01", "1970-01-01", "1980-01-01", "1980-01-06", "1999-08-22"),
        *("2000-01-01", "2001-01-01", "2019-04-07", "2070-01-01", "2080-01-01", "2080-01-06"),
    ],
    "datetime64[D]",
)


def mend_clock_jumps(rows: Rows) -> None:
    """Undo GPS week rollovers, and drop the rows whose clock was reset or whose year is wrong."""
    if rows.unit is not None:
        return
    _mend_each_animal(rows)
    _mend_whole_table(rows)


def _mend_whole_table(rows: Rows) -> None:
    """Undo a rollover of every row, which shows only against another column of dates.

    If there is none, warn of times that lie far in the future.
    """
    time, now = rows.table["time"].to_numpy(), np.datetime64("now")
    late = time.min() > now + _ROLLOVER / 4
    if not late and time.max() + _ROLLOVER > now:
        return
    shift = -_ROLLOVER if late else _ROLLOVER
    few = rows.table.iloc[:: len(time) // 20 + 1]
    for name, cells in few.drop(columns=["id", "time", "file"], errors="ignore").items():
        if _keeps_pace(cells, few["time"] + shift):
            rows.table["time"] = time + shift
            rows.account.notes.append(
                f"All times were 1,024 weeks from those in {name!r}, as after a GPS week rollover, "
                "and were put right."
            )
            return
    if late and time.max() + shift < now:
        rows.account.warnings.append(
            "All times lie years in the future. If that is a GPS week rollover, take 7,168 days "
            "from them."
        )


def _keeps_pace(cells: pd.Series, times: pd.Series) -> bool:
    """Whether the cells are dates close to `times`, such as the dates of receiving the fixes."""
    text = cells.astype("str")
    if not text.str.contains(r"\d[-/. ]\w+[-/. ]\d").all():
        return False
    for dayfirst in (False, True):
        dates = pd.to_datetime(text, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
        if (abs(dates.dt.tz_localize(None) - times) < _NEAR).mean() > 0.9:
            return True
    return False


def _mend_each_animal(rows: Rows) -> None:
    time = rows.table["time"].to_numpy()
    if np.ptp(time) < _FAR:
        return
    time, reset, stray = time.copy(), *np.zeros((2, len(time)), bool)
    spans = {}
    for animal, own in rows.table.groupby("id").indices.items():
        if np.ptp(time[own]) > _FAR:
            if (rolled := _rolled_over(time[own])).any():
                time[own[rolled]] += _ROLLOVER
                # Then it was the other times that were wrong.
                if time[own].min() > np.datetime64("now"):
                    time[own] -= _ROLLOVER
                    rolled = ~rolled
                rows.account.notes.append(
                    f"{rolled.sum():,} times of {animal!r} were 1,024 weeks off, as after a GPS "
                    "week rollover, and were put right."
                )
            reset[own], stray[own] = _wrong_times(time[own])
        if (kept := time[own][~(reset | stray)[own]]).size:
            spans[animal] = kept.min(), kept.max()
    rows.table["time"] = time
    _doubt_whole_tracks(rows, spans)
    many = not are_few(reset.sum(), len(time))
    if many and "from_" in rows.account.options:
        reset[:] = False  # the user has said when the study began
    elif many and not rows.account.options.keys() & {"to", "deployments"}:
        first = rows.table[reset].iloc[0]
        raise InputError(
            f"The clock of {first['id']!r} was reset to {first['time']:%d %B %Y} at row "
            f"{first['row']}, and {reset.sum():,} rows have such times. Mend them, or give the "
            "start of the study as --from, which drops the rows before it and keeps the rest."
        )
    rows.drop(reset, "clock_reset")
    rows.drop(stray[~reset], "time_jump")


def _eras(time: np.ndarray) -> list[np.ndarray]:
    """Split the indices of `time` into stretches over `_FAR` apart, earliest first."""
    order = np.argsort(time, kind="stable")
    return np.split(order, 1 + np.flatnonzero(np.diff(time[order]) > _FAR))


def _rolled_over(time: np.ndarray) -> np.ndarray:
    """Which times fall next to a later stretch once 1,024 weeks are added to them."""
    rolled, eras = np.zeros(len(time), bool), _eras(time)
    for early, late in itertools.combinations(eras, 2):
        meets = _meet(time[early[[0, -1]]] + _ROLLOVER, time[late[[0, -1]]])
        if meets and not _is_reset(time[early[0]]):
            rolled[early] = True
    return rolled


def _meet(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(first[0] - _NEAR <= second[1] and second[0] - _NEAR <= first[1])


def _is_reset(start: np.datetime64) -> bool:
    return bool((abs(start - _EPOCHS) < 2 * _DAY).any())


def _wrong_times(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of one animal's times, in file order: those after a clock reset, and stray outliers."""
    reset, stray = np.zeros((2, len(time)), bool)
    eras = _eras(time)
    if real := [era for era in eras if not _is_reset(time[era[0]])]:
        main = max(real, key=len)
        for era in eras:
            apart = abs(time[era[0]] - time[main[[0, -1]]]).min()
            if _is_reset(time[era[0]]):
                reset[era] = apart > 3 * _FAR or are_few(len(era), len(time))
            elif len(era) <= 3 and len(main) > 20:
                stray[era] = apart > 3650 * _DAY
    # In rows that are in order, look for a jump of about a year or more that is undone within three
    # rows.
    steps = np.diff(time)
    leaps = np.flatnonzero(abs(steps) > _FAR)
    if max((steps >= 0 * _DAY).mean(), (steps <= 0 * _DAY).mean()) > 0.8:
        for out, back in itertools.pairwise(leaps):
            if back - out <= 3 and abs(time[back + 1] - time[out]) < _NEAR and not stray[out]:
                stray[out + 1 : back + 1] = True
    return reset, stray


def _doubt_whole_tracks(rows: Rows, spans: dict[str, tuple]) -> None:
    """Warn of tracks whose times all look rolled over or never set.

    They are not corrected, since they may come from an earlier study.
    """
    latest = max(end for _, end in spans.values())
    recent = [span for span in spans.values() if latest - span[1] < _ROLLOVER / 2]
    early = [name for name, span in spans.items() if latest - span[1] >= _ROLLOVER / 2]
    period = np.array([min(start for start, _ in recent), latest])
    if early and all(_meet(np.array(spans[name]) + _ROLLOVER, period) for name in early):
        rows.account.warnings.append(
            f"The times of {some(early)} are 1,024 weeks before those of the other animals. If "
            "that is a GPS week rollover, add 7,168 days to them."
        )
    elif unset := [name for name in early if _is_reset(spans[name][0])]:
        rows.account.warnings.append(
            f"The times of {some(unset)} start at {pd.Timestamp(spans[unset[0]][0]):%d %B %Y}, as "
            "those of a clock that was never set do. Mend them, or leave them out with --exclude."
        )
