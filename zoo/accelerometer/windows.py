"""Accelerometer windows: a table of them in memory, and their samples in a temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pandas as pd

from movezoo.accelerometer.cutting import MOST_FILLED, Cutter
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.sources import read_each
from movezoo.reading.names import WINDOW_BURST
from movezoo.reading.options import Account, Source, some
from movezoo.reading.rows import Rows
from movezoo.reading.trimming import trim

_CHUNK = 2_000_000  # numbers in memory at a time
_FAULTS = ("too_many_missing", "uneven_rate", "shorter_than_a_window", "repeated_time")


@dataclass(frozen=True)
class Windows:
    """Windows of `length` samples at `rate` Hz.

    Attributes:
        table: `id`, `time`, any `segment` and `label`, and `window_burst`, by animal and time.
            Its index is each window's place in `spool`.
        record: what was read, filled in and dropped, in samples.
    """

    table: pd.DataFrame
    channels: list[str]
    rate: float
    length: int
    spool: IO[bytes]
    record: dict[str, Any]

    def take(self, rows: Any) -> np.ndarray:
        """The (windows, samples, channels) at these positions in `table`."""
        places = self.table.index.to_numpy()[rows]
        found = np.empty((len(places), self.length, len(self.channels)), np.float32)
        for window, place in zip(found, places.tolist(), strict=True):
            self.spool.seek(place * window.nbytes)
            self.spool.readinto(window)  # type: ignore[attr-defined]
        return found

    def chunks(self) -> Iterator[np.ndarray]:
        """Every window in the order of `table`, a few megabytes at a time."""
        size = _CHUNK // (self.length * len(self.channels))
        for start in range(0, len(self.table), size):
            yield self.take(slice(start, start + size))


@contextmanager
def cut(
    source: Source, account: Account, window: float, rate: float | None, channels: list[str]
) -> Iterator[Windows]:
    """Read `source` and yield its windows of `window` seconds.

    A missing `rate` or an empty `channels` is inferred from the data.
    """
    with tempfile.TemporaryFile() as spool:
        cutter = Cutter(account, spool, window, rate, channels)
        read_each(source, account, cutter)
        if not cutter.rate:
            raise InputError("There are too few times to tell the rate from. Give it with --rate.")
        length, sizes = cutter.length, np.array(cutter.sizes, int)
        account.dropped["shorter_than_a_window"] += int(sizes[sizes < length].sum())
        account.dropped["after_the_last_window"] += int((sizes[sizes >= length] % length).sum())
        if not any(map(len, cutter.tables)):
            raise InputError(_why_none(cutter, cutter.rate))
        table = pd.concat(cutter.tables, ignore_index=True)
        if lost := sorted(cutter.ends.keys() - set(table["id"].unique())):
            account.warnings.append(f"{some(lost)} has no whole window, and was left out.")
        table = _finished(table, cutter, length / cutter.rate)
        account.dropped = +account.dropped  # only the reasons that occurred
        if sum(account.dropped[fault] for fault in _FAULTS) > 0.1 * cutter.rows:
            account.warnings.append(
                f"Over a tenth of the samples are in no window: {drops(account.dropped)}. Check "
                "--rate, --id and --segment, or shorten --window."
            )
        record = {"rows": cutter.rows, "windows": len(table), "animals": table["id"].nunique()}
        record |= {"bursts": int(table[WINDOW_BURST].iloc[-1]), "interpolated": cutter.interpolated}
        record |= {"channels": channels, "rate": cutter.rate, "samples": length}
        yield Windows(table, channels, cutter.rate, length, spool, record)


def drops(dropped: dict[str, int]) -> str:
    """The counts of dropped samples by reason, as text for a message."""
    return ", ".join(f"{n:,} for {why.replace('_', ' ')}" for why, n in dropped.items() if n)


def _why_none(cutter: Cutter, rate: float) -> str:
    longest, length = max(cutter.sizes, default=0), cutter.length
    for name, empty in cutter.empty.most_common(1):
        if empty > MOST_FILLED * cutter.rows:
            return (
                f"No window is usable: column {name!r} is empty in {empty:,} of {cutter.rows:,} "
                "rows. If its sensor is slower than the others, leave it out of --columns."
            )
    if longest >= length or not longest:
        return (
            f"No window is usable: dropped samples are {drops(cutter.account.dropped)}. "
            "Check --rate and --columns."
        )
    return (
        f"The recording is shorter than a window: its longest unbroken stretch has {longest:,} "
        f"samples ({longest / rate:.4g} s), and a window needs {length:,}. Shorten --window, or "
        "check --rate and --segment."
    )


def _finished(table: pd.DataFrame, cutter: Cutter, seconds: float) -> pd.DataFrame:
    """Trim the windows, put them in order, and number their bursts."""
    account, dated = cutter.account, cutter.kind == "dates"
    table["seconds"], table["place"] = table["time"], table.index
    table["time"] = (
        (table["time"] * 1e6).round().astype("M8[us]") if dated else table["time"].round(6)
    )
    # A separate tally, in windows and not samples.
    own = replace(account, dropped=type(account.dropped)())
    rows = Rows(table, [], {}, None, None if dated else 1 / 60, False, own)
    rows.animal = rows.minutes = np.zeros(len(table))
    trim(rows)
    table = rows.table
    if dated:
        table = table[~_overlapping(table, seconds)].sort_values(["id", "time"])
        own.dropped["repeated_time"] += len(rows.table) - len(table)
        table["time"] = table["time"].dt.tz_localize("UTC")
    account.dropped.update({why: count * cutter.length for why, count in own.dropped.items()})
    table = table.sort_values("id", kind="stable").set_index("place")
    same = table[["id", "stretch"]].eq(table[["id", "stretch"]].shift()).all(axis="columns")
    table[WINDOW_BURST] = (~same | (table["seconds"].diff() > 1.5 * seconds)).cumsum()
    names = pd.array(list(cutter.codes), dtype="str")
    table["label"] = names.take(table["label"].to_numpy(), allow_fill=True)
    asked = {"segment": "segment", "label": "labels"}
    carried = [column for column, option in asked.items() if option in account.options]
    return table[["id", "time", *carried, WINDOW_BURST]]


def _overlapping(table: pd.DataFrame, seconds: float) -> pd.Series:
    """Which windows begin in time that an earlier stretch covers, as where downloads overlap."""
    spans = table.groupby(["id", "stretch"])["seconds"].agg(["min", "max"])
    covered = spans.sort_values("min", kind="stable")["max"].groupby("id").cummax()
    covered = covered.groupby("id").shift().rename("covered")
    return table["seconds"] < table.join(covered, on=["id", "stretch"])["covered"] + 0.75 * seconds
