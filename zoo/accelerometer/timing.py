"""The time of each accelerometer sample, from timestamps that may be exact, coarse or absent."""

from typing import NamedTuple

import numpy as np

from movezoo.accelerometer.samples import Samples
from movezoo.models.parts.errors import InputError
from movezoo.reading.options import Account

LONGEST_HOLE = 3  # samples in a row that may be missing within a burst
_TOLERANCE = 0.1  # the relative difference allowed between the stated and the measured rate


class Timed(NamedTuple):
    """Samples whose `clock` is in seconds, in increasing order.

    Attributes:
        position: (rows,) the time in intervals between samples. Only its differences count.
        opens: (rows,) whether a break comes before the row, even if `position` shows no gap.
    """

    samples: Samples
    position: np.ndarray
    opens: np.ndarray


def untimed(samples: Samples, rate: float, start: float) -> Timed:
    """Time rows that have no timestamps, at `rate` Hz from `start` seconds into the record."""
    seconds = start + samples.clock / rate
    return Timed(samples._replace(clock=seconds), samples.clock, np.zeros(len(seconds), bool))


def stamped(
    samples: Samples, rate: float | None, name: str, account: Account
) -> tuple[Timed, float] | None:
    """Time rows by their timestamps, and give their rate in Hz. None if it cannot be found."""
    tied = np.diff(samples.clock) == 0
    rivals = tied & (np.diff(np.nan_to_num(samples.values), axis=0) != 0).any(axis=1)
    if rivals.sum() <= 0.1 * len(tied):
        account.dropped["repeated_time"] += int(tied.sum())
        return _exact(samples.take(np.flatnonzero(np.r_[True, ~tied])), rate, name, account)
    if (abs(np.diff(samples.row))[rivals] == 1).mean() < 0.5:
        raise InputError(
            f"In {name}, {rivals.sum():,} rows repeat an earlier time with other values. If they "
            "are other animals or trials, name the column with --id or --segment. If a "
            "spreadsheet cut the times short, give --time row."
        )
    return _coarse(samples, rate, name, account)


def _exact(
    samples: Samples, rate: float | None, name: str, account: Account
) -> tuple[Timed, float] | None:
    steps = np.diff(samples.clock)
    if not rate and not steps.size:
        return None
    rate = rate or _measured(1 / _usual(steps), account)
    if steps.size >= 10:
        # The wider cut-off suits times that were rounded, and the narrower suits missing rows.
        _check_rate([1 / _usual(steps), 1 / _usual(steps, 2.5)], rate, name)
    short = steps[steps * rate < LONGEST_HOLE + 1.5] * rate
    uneven = int((abs(short - short.round().clip(1)) > 0.25).sum())
    if uneven > 0.01 * len(short):
        account.warnings.append(
            f"The rate in {name} is uneven: {uneven:,} of {len(short):,} intervals are off by over "
            f"a quarter. The nearest samples were taken onto an even grid at {rate:g} Hz."
        )
    position = (samples.clock - samples.clock[0]) * rate
    return Timed(samples, position, np.zeros(len(position), bool)), rate


def _coarse(
    samples: Samples, rate: float | None, name: str, account: Account
) -> tuple[Timed, float] | None:
    """Time rows that share timestamps, as when those are whole seconds.

    The number of rows with each timestamp shows whether any samples are missing.
    """
    stamps, first, count = np.unique(samples.clock, return_index=True, return_counts=True)
    tick = _usual(np.diff(stamps)) if len(stamps) > 1 else np.inf
    follows = np.r_[False, np.diff(stamps) < 1.5 * tick]
    followed = np.r_[follows[1:], False]
    inner = count[follows & followed]
    usual = _typical(inner) if inner.size else count.max()
    if not rate and len(stamps) < 2:
        return None
    rate = rate or _measured(usual / tick, account)
    if tick > 2 and usual / tick < (1 - _TOLERANCE) * rate:
        account.notes.append("Each time heads a burst of samples, and was taken as its start.")
        follows, whole = np.zeros_like(follows), np.ones_like(follows)
        begin, interval = stamps, np.full(len(stamps), 1 / rate)
    else:
        account.notes.append(f"Rows share times {tick:g} s apart, and were spread evenly in each.")
        if inner.size:
            _check_rate([usual / tick], rate, name)
        slack = max(LONGEST_HOLE, 0.02 * usual)
        whole = (count <= usual + slack) & ((count >= usual - slack) | ~(follows & followed))
        interval = np.minimum(np.where(follows & followed, np.inf, 1 / rate), tick / count)
        begin = stamps + np.where(followed & ~follows, tick - count * interval, 0)
    stamp = np.repeat(np.arange(len(stamps)), count)
    within = np.arange(len(stamp)) - first[stamp]
    seconds = (begin[stamp] + within * interval[stamp]).round(3 if rate < 500 else 6)
    opens = (within == 0) & ~(follows & np.r_[False, whole[:-1]])[stamp]
    kept = np.flatnonzero(whole[stamp])
    account.dropped["uneven_rate"] += len(stamp) - len(kept)
    return Timed(samples._replace(clock=seconds).take(kept), kept.astype(float), opens[kept]), rate


def _usual(steps: np.ndarray, reach: float = 1.75) -> float:
    """The mean of the steps up to `reach` times their median, which leaves out gaps."""
    return float(steps[steps <= reach * np.quantile(steps, 0.5, method="lower")].mean())


def _typical(counts: np.ndarray) -> float:
    """The mean of the counts that are near their median."""
    near = abs(counts - np.quantile(counts, 0.5, method="higher")) <= LONGEST_HOLE
    return float(counts[near].mean())


def _measured(rate: float, account: Account) -> float:
    rate = float(round(rate) if abs(rate - round(rate)) < 0.01 * rate else f"{rate:.4g}")
    account.notes.append(f"The times show a rate of {rate:g} Hz; --rate states it.")
    return rate


def _check_rate(shown: list[float], rate: float, name: str) -> None:
    if all(abs(each / rate - 1) > _TOLERANCE for each in shown):
        raise InputError(
            f"Most times in {name} show {shown[0]:.4g} samples a second, but the rate is {rate:g}. "
            "Check --rate, --time-unit and --id, and keep recordings of different rates apart. "
            "To go by the order of the rows, give --time row."
        )
