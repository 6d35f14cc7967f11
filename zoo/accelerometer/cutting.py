"""Cut accelerometer tables into windows, and write their samples to a temporary file."""

from collections import Counter
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from movezoo.accelerometer.grid import Grid, even
from movezoo.accelerometer.samples import by_clock, read_samples
from movezoo.accelerometer.timing import LONGEST_HOLE, Timed, stamped, untimed
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account

MOST_FILLED = 0.1  # the largest share of a window's samples that may be interpolated
FEWEST_SAMPLES, MOST_NUMBERS = 4, 100_000  # in a window


class _Tail(NamedTuple):
    """The samples after an animal's last whole window, which the next file may continue."""

    grid: Grid
    stretch: int
    segment: str
    due: float  # the time in seconds at which the next sample is expected


@dataclass
class Cutter:
    """Accumulates windows as it is called on each `Sheet` in turn.

    Attributes:
        spool: the file to which each window's (samples, channels) is appended as 32-bit floats.
        window: seconds.
        rate: samples a second, once that is known.
        channels: the names of the columns, once they are known.
        kind: "dates", "numbers" or "no times".
        empty: the number of rows that lack each channel.
        tables: for the windows in `spool`: `id`, `time` in seconds, `stretch`, `segment` and the
            code of the commonest `label`.
        sizes: the number of samples in each unbroken stretch.
        codes: the code of each label.
        ends: for each animal, the seconds recorded so far if there are no times.
    """

    account: Account
    spool: IO[bytes]
    window: float
    rate: float | None
    channels: list[str]
    kind: str = ""
    rows: int = 0
    interpolated: int = 0
    empty: Counter[str] = field(default_factory=Counter)
    tables: list[pd.DataFrame] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    codes: dict[str, int] = field(default_factory=dict)
    ends: dict[str, float] = field(default_factory=dict)
    tails: dict[str, _Tail] = field(default_factory=dict)

    @property
    def length(self) -> int:
        """The number of samples in a window."""
        samples = self.window * (self.rate or 0)
        if samples * len(self.channels) > MOST_NUMBERS or round(samples) < FEWEST_SAMPLES:
            raise InputError(
                f"A window of {self.window:g} s at {self.rate:g} Hz holds {samples:,.6g} samples. "
                f"It needs at least {FEWEST_SAMPLES}, and at most {MOST_NUMBERS:,} over all its "
                "channels. Check --window, which is in seconds, and --rate."
            )
        return round(samples)

    def __call__(self, sheet: Sheet) -> None:
        dropped = self.account.dropped.total()
        rows = read_samples(sheet, self.account, self.channels, self.rate)
        self.rows += len(rows.table) + self.account.dropped.total() - dropped
        kind = "no times" if not rows.columns["time"] else "numbers" if rows.unit else "dates"
        if kind != (self.kind or kind):
            raise InputError(
                f"{sheet.name} is timed by {kind}, and the tables before it by {self.kind}. "
                "Take their features separately, with --encoder to keep them comparable."
            )
        self.kind = kind
        for samples in by_clock(rows):
            start = self.ends.setdefault(samples.id, 0.0)
            if kind == "no times":
                if not self.rate:
                    raise InputError(f"{sheet.name} has no times. Give its rate in Hz with --rate.")
                self.ends[samples.id] += (samples.clock[-1] + 1) / self.rate
                self._cut(untimed(samples, self.rate, start))
            elif found := stamped(samples, self.rate, sheet.name, self.account):
                timed, self.rate = found
                self._cut(timed)
            else:
                self.account.dropped["unknown_rate"] += len(samples.clock)

    def _cut(self, timed: Timed) -> None:
        name, length = timed.samples.id, self.length
        missing = np.isnan(timed.samples.values)
        self.account.dropped["missing_value"] += int(missing.any(axis=1).sum())
        self.empty.update(dict(zip(self.channels, missing.sum(axis=0).tolist(), strict=True)))
        if not (found := even(timed, self.codes)):
            return
        grid, sizes, segments = found
        interval, stretches = 1 / (self.rate or 1), len(self.sizes) + np.arange(len(sizes))
        tail, skipped = self.tails.get(name), 0
        meets = tail and abs(grid.seconds[0] - tail.due) < (LONGEST_HOLE + 0.5) * interval
        if tail and meets and tail.segment == segments[0] and self.kind != "no times":
            stretches, skipped = np.r_[tail.stretch, stretches[:-1]], 1
            self.sizes[tail.stretch] += int(sizes[0])
            sizes[0] += len(tail.grid.seconds)
            grid = Grid(*map(np.concatenate, zip(tail.grid, grid, strict=True)))
        self.sizes += sizes[skipped:].tolist()
        rest = grid.take(np.arange(sizes.sum() - sizes[-1] % length, sizes.sum()))
        self.tails[name] = _Tail(rest, stretches[-1], segments[-1], grid.seconds[-1] + interval)

        counts = sizes // length
        owner = np.repeat(np.arange(len(sizes)), counts)
        within = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        starts = (np.cumsum(sizes) - sizes)[owner] + length * within
        filled = np.r_[0, np.cumsum(grid.filled)]
        filled = filled[starts + length] - filled[starts]
        good = filled <= MOST_FILLED * length
        self.account.dropped["too_many_missing"] += length * int((~good).sum())
        self.interpolated += int(filled[good].sum())
        owner, points = owner[good], starts[good, None] + np.arange(length)
        try:
            self.spool.write(grid.values[points].tobytes())
            self.spool.flush()
        except OSError as error:
            raise InputError(
                f"The windows cannot be kept in a temporary file ({error.strerror}). Set TMPDIR to "
                "a folder with 4 bytes free for each number in the recordings."
            ) from error
        table = {"id": name, "time": grid.seconds[points[:, 0]], "stretch": stretches[owner]}
        table |= {"segment": segments[owner].astype("str"), "label": _commonest(grid.label[points])}
        self.tables.append(pd.DataFrame(table))


def _commonest(codes: np.ndarray) -> np.ndarray:
    """The commonest code other than -1 in each row of (windows, samples). The first wins ties."""
    found = codes[:, 0].copy()
    for mixed in np.flatnonzero((codes != codes[:, :1]).any(axis=1)):
        given = codes[mixed][codes[mixed] >= 0]
        _, kind, counts = np.unique(given, return_inverse=True, return_counts=True)
        found[mixed] = given[counts[kind].argmax()]
    return found
