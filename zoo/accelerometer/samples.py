"""Read a table of raw accelerometer samples as each animal's rows in time order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from movezoo.accelerometer.axes import find_axes
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import attempt_numbers, labels, mostly_numbers
from movezoo.reading.files.sheet import NotData, Sheet
from movezoo.reading.gathering import parse_sheet
from movezoo.reading.names import WINDOW_BURST
from movezoo.reading.options import Account, some
from movezoo.reading.rows import Content, Rows
from movezoo.reading.series import read_values
from movezoo.reading.times.parsing import MINUTES, stated_unit
from movezoo.reading.times.time_columns import time_columns

LARGEST = 1e15  # the largest reading allowed, so that its square fits in a 32-bit float
_PACKED = r"(-?[\d.]+ +){12}"  # a whole burst in one cell, as from e-obs tags
_UNDATED = r"\d\d?(:\d\d){1,2}([.,]\d+)?"


class Samples(NamedTuple):
    """Rows that share one clock. A row that lacks a value keeps its place, with NaN.

    Attributes:
        clock: (rows,) seconds, since 1970 if they are dated. With no times, a count of samples.
        values: (rows, channels).
        segment, label: (rows,) the user's text.
        row: (rows,) where each stood in the table.
    """

    id: str
    clock: np.ndarray
    values: np.ndarray
    segment: pd.Categorical
    label: pd.Categorical
    row: np.ndarray

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.id, *(each[rows] for each in self[1:]))


def read_samples(sheet: Sheet, account: Account, names: list[str], rate: float | None) -> Rows:
    """Parse a sheet of samples into `Rows`.

    Their table has `id`, `time`, the channels, `burst` (the segment), `label` and any `counter`.
    """
    if WINDOW_BURST in sheet.cells:
        raise NotData(f"{sheet.name} holds features. Give the raw samples that they came from.")
    options = dict(account.options)
    if "segment" in options:
        options["burst"] = sheet.named("segment", options["segment"])
    else:
        _doubt_segments(sheet, account)
    options |= _time_options(sheet, account, rate)
    own = replace(account, options=options)
    return parse_sheet(sheet, own, lambda sheet: _content(sheet, own, names))


def _doubt_segments(sheet: Sheet, account: Account) -> None:
    for (column,) in sheet.known("segment"):
        if sheet.cells[column].nunique() > 1 and column != account.options.get("id"):
            account.notes.append(f"If {column!r} tells recordings apart, give it as --segment.")


def _time_options(sheet: Sheet, account: Account, rate: float | None) -> dict[str, object]:
    """Reading options that name the time columns and, for plain numbers, their unit.

    Unlike in tracks, plain numbers are never taken as minutes by default.
    """
    given = account.options.get("time")
    if given == "row" and given not in sheet.cells:
        return {}
    if not (columns := time_columns(sheet, given) or sheet.best("clock")):
        return {}
    for column in columns:
        if sheet.cells[column][~sheet.blank].isna().mean() > 0.5:  # only some rows have a timestamp
            sheet.cells[column] = sheet.cells[column].ffill()
    first = sheet.cells[columns[0]].dropna().iloc[:10_000]
    if len(columns) == 1 and "date_format" not in account.options:
        sheet.refuse(
            first,
            first.iloc[:100].astype("str").str.fullmatch(_UNDATED),
            "has no date, as when a spreadsheet cuts times short. Name a column of dates with "
            "--time DATE,TIME or, if the recording has no gaps, give --time row and --rate.",
        )
    bare = len(columns) == 1 and not stated_unit(columns[0], account)
    if not (bare and first.dtype.kind not in "mM" and mostly_numbers(first)):
        return {"time": columns}
    times = np.unique(attempt_numbers(first).dropna())
    step = np.median(np.diff(times)) if len(times) > 1 else 1.0
    if times[0] >= 1e8 or (step < 2e-5 and times[0] > 1e4):  # since 1970, or Excel's days
        return {"time": columns}
    suited = (u for u, minutes in MINUTES.items() if rate and 0.5 < step * 60 * minutes * rate < 2)
    unit = next(suited, "ms" if step > 1 else "s")
    account.notes.append(
        f"The numbers in {columns[0]!r} were read as {unit}; --time-unit changes that."
    )
    return {"time": columns, "time_unit": unit}


def _content(sheet: Sheet, account: Account, names: list[str]) -> Content:
    details = pd.DataFrame({"label": pd.Series(index=sheet.cells.index, dtype="category")})
    if "labels" in account.options:
        column = sheet.named("labels", account.options["labels"])[0]
        details["label"] = labels(sheet.cells[column]).astype("category")
        sheet.used.add(column)
    counter = sheet.best("counter")
    sheet.used.update(counter)
    if counter and "time" not in account.options:
        details["counter"] = attempt_numbers(sheet.cells[counter[0]])
    if not names and "columns" not in account.options:
        _choose_channels(sheet, account, names)
    found = read_values(sheet, account, names)
    for column, (_, values) in zip(found.columns["values"], found.values.items(), strict=True):
        sheet.refuse(sheet.cells[column], values.abs() > LARGEST, "is too large for a reading.")
        if values.isna().all():
            raise InputError(f"{sheet.name} has nothing in column {column!r}. Check --columns.")
    sheet.used.update(sheet.cells)  # no other column is carried along
    values = found.values.astype("float32").set_axis(range(len(names)), axis="columns")
    return found._replace(values=values.rename(columns=str), details=details, faults={})


def _choose_channels(sheet: Sheet, account: Account, names: list[str]) -> None:
    """Fill `names` with the axes. If there are none, every column of numbers will be read."""
    names[:] = find_axes(sheet)
    if names:
        account.notes.append(f"The channels are {some(names, 20)}; --columns changes that.")
        return
    for _, cells in sheet.cells.iloc[:20].select_dtypes("str").items():
        reason = "holds many samples. Unpack them, so that each has a row."
        sheet.refuse(cells.str[:20] + "...", cells.str.match(_PACKED), reason)


def by_clock(rows: Rows) -> Iterator[Samples]:
    """Each animal's samples, or each of its segments' if they restart the clock."""
    table = rows.table
    time = table["time"].to_numpy()
    if rows.unit is None:
        clock = time.astype("int64") / 1e6
    else:
        clock = time * (60 * rows.unit if rows.columns["time"] else 1.0)
    segment = pd.Categorical(table["burst"])
    values, row = table[rows.values].to_numpy(), table["row"].to_numpy()
    everyone = Samples("", clock, values, segment, table["label"].array, row)
    for name, own in table.groupby("id", sort=False).indices.items():
        samples = everyone._replace(id=name).take(own)
        if rows.columns["time"]:
            yield from _in_order(samples)
        elif "counter" in table:
            yield _counted(samples, table["counter"].to_numpy()[own], rows.account)
        else:
            yield samples


def _in_order(samples: Samples) -> Iterator[Samples]:
    steps = np.diff(samples.clock)
    if (steps >= 0).all():
        yield samples
        return
    if (steps <= 0).all():  # newest first, even among the rows that share a timestamp
        samples = samples.take(np.arange(len(samples.clock))[::-1])
    order, codes = np.argsort(samples.clock, kind="stable"), samples.segment.codes
    if np.count_nonzero(np.diff(codes[order])) <= np.count_nonzero(np.diff(codes)):
        yield samples.take(order)
        return
    segments = pd.Series(order).groupby(codes[order]).indices
    for code in pd.unique(codes):
        yield samples.take(order[segments[code]])


def _counted(samples: Samples, counter: np.ndarray, account: Account) -> Samples:
    """Take the clock from a sample counter, whose jumps show missing samples and restarts."""
    steps = np.diff(np.where(np.isfinite(counter), counter, np.nan))
    if not steps.size or (steps == 1).mean() < 0.8:
        return samples
    steps = np.where(abs(steps) < 1e12, steps, np.diff(samples.clock))
    if (steps != 1).any():
        account.notes.append(
            "Jumps in the column that counts samples were taken as gaps; --time row ignores it."
        )
    pause = 100  # the gap in samples assumed at a restart, whose true length is unknown
    return samples._replace(clock=np.r_[0, np.cumsum(np.where(steps < 1, pause, steps))])
