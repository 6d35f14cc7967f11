"""Summarise the features of short windows onto the steps between fixes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.bursts import openings
from movezoo.reading.files.numbers import labels, mostly_numbers, numbers
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.names import RAW_ENDS, WINDOW_BURST
from movezoo.reading.options import some
from movezoo.reading.rows import Rows
from movezoo.reading.times.parsing import read_times


def read_windows(sheet: Sheet, rows: Rows) -> pd.DataFrame:
    """Read a table of features, indexed by id and by time in the same form as the data's."""
    cells = sheet.cells = sheet.filled()
    named, timed = sheet.best("id"), sheet.best("time")
    others = {*named, *timed, WINDOW_BURST, "segment", "label"}
    others |= {name for name in cells if name.startswith(RAW_ENDS)}
    values = {
        k: numbers(sheet, c) for k, c in cells.items() if k not in others and mostly_numbers(c)
    }
    if not (named and timed and values):
        raise sheet.lacks("ids, times and features", "Give what 'movezoo features' wrote.")
    ids = labels(cells[named[0]])
    # The options for the collars' files do not apply to this one, whose times are in UTC.
    account = replace(rows.account, options={})
    times = read_times(sheet, timed, ids, ids.notna(), account)
    if (times.unit is None) != (rows.unit is None) or rows.assumed or not rows.columns["time"]:
        raise InputError(
            f"{sheet.name} and the data cannot be matched in time. Both need dates, or both need "
            "the time since the same start, in a unit that --time-unit gives."
        )
    time = times.values * (times.unit / rows.unit) if times.unit and rows.unit else times.values
    table = pd.DataFrame(values).set_axis(pd.MultiIndex.from_arrays([ids, time]))
    return table[(ids.notna() & time.notna()).to_numpy()]


def by_step(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """For each row, the means of the windows that begin within its step, and their number."""
    ids, time = (table.index.get_level_values(level).to_numpy() for level in (0, 1))
    animals, fixes = rows.table.groupby("id").indices, rows.table["time"].to_numpy()
    recorded = pd.Series(ids).groupby(ids).indices
    if len(animals) == len(recorded) == 1 and animals.keys() != recorded.keys():
        rows.account.notes.append(f"The windows of {some([*recorded])} went to {some([*animals])}.")
        recorded = dict(zip(animals, recorded.values(), strict=True))
    if not animals.keys() & recorded.keys():
        raise InputError(
            f"--features has the ids {some([*recorded])}, and the data have {some([*animals])}. "
            "Make them agree, as with --id or --deployments in 'movezoo features'."
        )
    opens, step = openings(rows)[0], np.full(len(table), -1)
    for name in animals.keys() & recorded.keys():
        own, windows = animals[name], recorded[name]
        if (fixes[own][1:] <= fixes[own][:-1]).any():
            raise InputError(
                f"The clock of {name!r} restarts, so --features cannot tell which step a window "
                "lies in. Give each trial or group its own id."
            )
        ends = np.r_[own, -1][np.searchsorted(fixes[own], time[windows], "right")]
        step[windows] = np.where(opens[ends], -1, ends)
    if (step < 0).all():
        raise InputError(
            f"No window of --features lies in a step. They run from {time.min()} to {time.max()}, "
            f"and the data from {fixes.min()} to {fixes.max()}. Check both time zones."
        )
    steps = table.groupby(step)
    joined = steps.mean().reindex(rows.table.index)
    count = steps.size().reindex(rows.table.index, fill_value=0)
    rows.account.notes.append(
        f"{count.sum():,} of {len(table):,} windows of --features lie in {(count > 0).sum():,} of "
        f"{(~opens).sum():,} steps."
    )
    if lacking := sorted(animals.keys() - set(rows.table["id"][count > 0])):
        rows.account.warnings.append(f"--features has no window in any step of {some(lacking)}.")
    return joined.assign(windows=count)
