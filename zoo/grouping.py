"""Which terms of the likelihood go together: in a stored block, or in a cluster."""

from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.data import Series, Tracks
from movezoo.models.parts.errors import InputError
from movezoo.reading.options import some
from movezoo.reading.zones import time_zone

MOST_TERMS, BLOCKS, LEAST_CLUSTERS = 10_000, 2_500, 5


def days(time: pd.Series, reading: dict[str, Any]) -> pd.Series:
    """The date of each time, on the clock that the data were read in."""
    zone = time_zone(reading["options"].get("timezone", "UTC"))
    try:
        return time.dt.tz_convert(zone).dt.tz_localize(None).dt.floor("D")
    except AttributeError:
        raise InputError("--cluster day needs dates, and these times have none.") from None


def cluster_codes(table: pd.DataFrame, reading: dict[str, Any], name: str) -> np.ndarray:
    """(row,) a number for each row's day, or for its label in a column."""
    if name != "day" and name not in table:
        raise InputError(f"--cluster takes day or a column, such as {some(list(table), 12)}.")
    labels = days(table["time"], reading) if name not in table else table[name]
    if labels.isna().any():
        raise InputError(f"Column {name!r} has empty cells, so it cannot name the clusters.")
    codes, found = pd.factorize(labels, sort=True)
    if len(found) < LEAST_CLUSTERS:
        raise InputError(
            f"--cluster {name} gives {len(found)} cluster(s), and their spread takes at least "
            f"{LEAST_CLUSTERS} to measure. Name a column with more."
        )
    return codes


def clusters_of(data: Any, name: str) -> np.ndarray:
    if not isinstance(data, Tracks | Series):
        raise InputError("cluster needs data from read_tracks or read_series.")
    return cluster_codes(data.table, data.record, name)


def numbered(labels: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Number the labels of the scored terms from 0, and give the others -1."""
    groups = np.full(len(scored), -1)
    groups[scored] = np.unique(labels[scored], return_inverse=True)[1]
    return groups


def blocks(data: Any, scored: np.ndarray) -> np.ndarray:
    """Each term alone or, if there are many, short runs within one burst and one day.

    The rule looks only at the data, so all fits of the same data have the same blocks.
    """
    index = np.arange(len(scored))
    if scored.sum() <= MOST_TERMS:
        return numbered(index, scored)
    opens = index % -(-len(scored) // BLOCKS) == 0
    if isinstance(data, Tracks | Series):
        opens[: len(data.table)] |= data.clock.opens
        if data.table["time"].dtype.kind == "M":
            opens[: len(data.table)] |= days(
                data.table["time"], data.record
            ).diff() != pd.Timedelta(0)
    return numbered(np.cumsum(opens), scored)
