"""Bouts, as runs of one state in a decoded sequence."""

import numpy as np
import pandas as pd


def runs(states: np.ndarray, step: np.ndarray, burst: np.ndarray) -> pd.DataFrame:
    """One row for each run in a (row,) sequence that spans some time.

    The columns are `state`, `first` (its first row), `steps`, `minutes`, and `whole`, which is
    false for a run cut by either end of its burst.
    """
    opens = np.r_[True, burst[1:] != burst[:-1]]
    first = np.flatnonzero(opens | np.r_[True, states[1:] != states[:-1]])
    table = pd.DataFrame(
        {
            "state": states[first],
            "first": first,
            "steps": np.add.reduceat((step > 0).astype(int), first),
            "minutes": np.add.reduceat(step, first),
            "whole": ~opens[first] & ~np.r_[opens[first[1:]], True],
        }
    )
    return table[table["steps"] > 0]


def length_bins(interval: float, longest: float) -> np.ndarray:
    """Histogram edges for bout lengths, about evenly spaced on a log scale.

    They have the unit of `interval`, and fall halfway between whole numbers of steps.
    """
    top = max(np.ceil(longest / interval), 8)
    steps = np.unique(np.geomspace(1, top, int(np.log(top) / 0.3) + 1).round())
    return (np.r_[0, steps] + 0.5) * interval
