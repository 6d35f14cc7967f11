"""Sort rows, drop those with repeated times, and split them into bursts."""

from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.emissions.fix_quality import is_argos
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import glance
from movezoo.reading.options import some
from movezoo.reading.rows import Rows
from movezoo.reading.schedule import local_interval, recurring

GAP = 10  # a gap of more than this many usual intervals starts a new burst
_ARGOS_GAP = 7 * 1440  # the same limit for Argos fixes, in minutes
_LONGEST_PLANNED = 375  # minutes; a collar that pauses for much over six hours is switched off


def order(rows: Rows) -> None:
    """Sort the rows by animal and time, in place.

    Within an animal, the rows of each group stay together, as do those of each labelled burst if
    the times are plain numbers.
    """
    time = rows.table["time"].to_numpy()
    since = time - time.min()
    rows.minutes = since / np.timedelta64(1, "m") if rows.unit is None else since * rows.unit
    rows.animal = pd.factorize(rows.table["id"], sort=True)[0].astype(np.int32)
    group = rows.animal
    if _own_clocks(rows):
        keys = [rows.animal, rows.table["burst"]]
        start = pd.Series(rows.minutes).groupby(keys).transform("min")
        group = start.groupby([rows.animal, start, keys[1]]).ngroup().to_numpy()
    rise = np.diff(group)
    if ((rise < 0) | ((rise == 0) & (np.diff(rows.minutes) < 0))).any():
        # This is twice as fast as one sort on both keys, since NumPy uses radix sort for small
        # integers, and each group is then sorted alone.
        positions = np.argsort(group.astype(np.min_scalar_type(group.max())), kind="stable")
        for part in np.split(positions, np.cumsum(np.bincount(group))):
            part[:] = part[np.argsort(rows.minutes[part])]
        rows.take(positions)


def _own_clocks(rows: Rows) -> bool:
    """Whether one id may have the same time twice, in different groups or trials."""
    trials = "burst" in rows.columns and rows.unit is not None
    return "group" in rows.account.options or (trials and bool(rows.columns["time"]))


def drop_repeats(rows: Rows, imprecision: Any = lambda table: table[[]]) -> None:
    """Keep one row for each animal and time.

    `imprecision` maps the table to columns of sort keys, and the row with the lowest is kept. Ties
    are broken by the rows' contents, so that their order does not matter.
    """
    apart = rows.changes()[1:] if _own_clocks(rows) else rows.animal[1:] != rows.animal[:-1]
    repeats = np.r_[False, ~apart & (rows.minutes[1:] == rows.minutes[:-1])]
    if not repeats.any():
        return
    tied = repeats | np.r_[repeats[1:], False]
    table, moment = rows.table[tied], np.cumsum(~repeats)[tied]
    contents = pd.util.hash_pandas_object(table.drop(columns="row").astype("str"), index=False)
    keys = [moment, *imprecision(table).to_numpy(float).T, *table[rows.values].to_numpy().T]
    ranked = np.lexsort([contents, *keys[::-1]])
    worse = np.zeros_like(tied)
    worse[table.index[ranked]] = repeats[tied]

    differing = np.diff(table[rows.values].to_numpy()[ranked], axis=0).any(axis=1)
    if (differing & repeats[tied][1:]).sum() > 0.1 * len(tied):
        _refuse_coarse_times(rows, table, moment)
        rows.account.warnings.append(
            f"{repeats.sum():,} of {len(tied):,} rows repeat a time, many with other values, and "
            "were dropped. If they are other animals or trials, name the column with --id or "
            "--burst. If the clock is in a column of its own, give --time DATE,TIME. If a "
            "spreadsheet cut the seconds off, export the file again."
        )
    rows.drop(worse, "repeated_time")


def _refuse_coarse_times(rows: Rows, tied: pd.DataFrame, moment: np.ndarray) -> None:
    """Raise `InputError` if a third of the rows repeat a time that another column distinguishes."""
    lost = len(tied) - len(np.unique(moment))
    if "time" in rows.account.options or lost < len(rows.table) / 3:
        return
    parted = min(len(tied) - lost / 10, 5 * (len(tied) - lost))
    for name, cells in tied.items():
        clocks = cells.dtype == "str" and glance(cells).str.contains(r"\d:\d\d").mean() > 0.9
        if (clocks or cells.dtype.kind == "M") and cells.groupby(moment).nunique().sum() > parted:
            raise InputError(
                f"{lost:,} of {len(rows.table):,} rows repeat a time in "
                f"{some(rows.columns['time'])}, but differ in "
                f"{str(name).removesuffix('_original')!r}. Choose the columns of times with "
                "--time, as one column or as DATE,TIME."
            )


def split(rows: Rows) -> str:
    """Number the bursts in the column `burst`, and return the rule as a sentence."""
    opens, rule = openings(rows)
    rows.table["burst"] = np.cumsum(opens) - 1
    return rule


def openings(rows: Rows) -> tuple[np.ndarray, str]:
    """(rows,) whether each row is the first of its burst, and the rule as a sentence."""
    options, opens = rows.account.options, rows.changes()
    step = np.where(opens, np.nan, np.diff(rows.minutes, prepend=0))
    causes = [f"each label of {options['burst']!r}"] if "burst" in options else []
    if "max_gap" in options:
        opens |= step > options["max_gap"] * (1 + 1e-9)
        causes.append(f"a gap longer than {options['max_gap']:g} minutes")
    elif not causes:
        argos = np.bincount(rows.animal, is_argos(rows.table)) > np.bincount(rows.animal) / 2
        opens[_gaps(step, rows.animal, argos)] = True
        causes.append(f"a gap longer than {GAP} times the interval of the fixes around it")
        causes[0] += f" (for Argos, {_ARGOS_GAP // 1440} days)" * bool(argos.any())
    if "trips" in options:
        causes.append("each trip")
    if "group" in options:
        causes.append("a change of group")
    if "burst" in rows.columns and "burst" not in options:
        causes.append(f"each label of {rows.columns['burst'][0]!r}")
    return opens, f"{' or '.join(causes)} starts a new burst."


def _gaps(step: np.ndarray, animal: np.ndarray, argos: np.ndarray) -> np.ndarray:
    """The rows that end a step far longer than their animal's median and than the steps nearby.

    A length that recurs is part of the schedule, as when a collar takes a few fixes every hour.
    Argos fixes come in clusters with long pauses between, which are not gaps.
    """
    usual = pd.Series(step).groupby(animal).median().reindex(range(len(argos))).to_numpy()
    limit = np.where(argos, np.fmax(_ARGOS_GAP, GAP * usual), GAP * usual) * (1 + 1e-9)
    long = np.flatnonzero(step > limit[animal])
    planned = recurring(step[long]) & (step[long] <= _LONGEST_PLANNED)
    return long[~planned & (step[long] > GAP * (1 + 1e-9) * local_interval(step, animal, long))]


def finish(rows: Rows) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Number the bursts, and return the final table with its record of how it was read."""
    rule = split(rows)
    table = rows.table
    span = [table["time"].min(), table["time"].max()]
    if rows.unit is None:
        table["time"] = table["time"].dt.tz_localize("UTC")
    first, last = (float(time) if rows.unit else iso(time) for time in span)
    account = rows.account.record()
    return table, {
        "rows": len(table) + sum(account["dropped"].values()),
        "animals": int((np.diff(rows.animal) != 0).sum()) + 1,
        "fixes": len(table),
        "bursts": int(table["burst"].iloc[-1]) + 1,
        "first": first,
        "last": last,
        "columns": rows.columns,
        "projection": None,
        "gap_rule": rule[0].upper() + rule[1:],
        "time_unit": rows.time_unit,
        **account,
    }


def iso(time: pd.Timestamp) -> str:
    """A moment in UTC as ISO 8601 text, with only the decimals that it needs."""
    return f"{time:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z"
