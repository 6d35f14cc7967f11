"""The order parameter: the speed of a group's mean velocity."""

from typing import Any

import numpy as np
import pandas as pd

from movezoo.flock.cohesion import check_group
from movezoo.flock.outings import MINUTE, as_tracks, as_written, outings, unit_of
from movezoo.flock.windows import Windows, cut, usual_interval, window_width
from movezoo.messages import logger, say_what_was_read, showing
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.emissions.group_size import log_sizes

_VARIED = (
    "The number of animals seen varies, and fewer give a higher phi at rest. The column animals "
    "lets order-hsmm allow for that."
)


def order(
    tracks: Any,
    *,
    window: float | None = None,
    min_animals: int | None = None,
    progress: bool = True,
    **reading: Any,
) -> pd.DataFrame:
    """How fast a group moves as one, in each window of time.

    Args:
        tracks: what `read_tracks` returns, or anything that it reads.
        window: minutes. By default the usual interval between fixes.
        min_animals: the fewest animals that give a window a value. By default it takes two, and at
            least half of the collars that were active at the time.
        progress: whether to say on standard error what was read.
        reading: options for `read_tracks`, such as `group` and `exclude`.

    Returns:
        A row for each window: the `time` at which it ends; `phi`, the length of the animals' mean
        velocity in m/min; the number of `animals` seen; and `polarisation`, the length of the mean
        heading of those that moved. Both are NaN where there are too few animals. `group` and
        `burst` follow if they were asked for. `attrs["record"]` has the reading notes and warnings.

    Raises:
        InputError: if there is one animal, or the animals never overlap in time.
    """
    table = order_table(as_tracks(tracks, reading), window, min_animals)
    record, counts = table.attrs["record"], table["animals"].where(table["phi"].notna())
    if log_sizes(counts.to_numpy(), None).rows is not None:
        record["notes"] = [*record["notes"], _VARIED]
    with showing(progress):
        say_what_was_read(record)
        for warning in record["warnings"]:
            logger.warning(warning)
    return table


def order_table(tracks: Tracks, window: float | None, min_animals: int | None) -> pd.DataFrame:
    """The table that `order` returns, from tracks already read and with nothing logged."""
    found = outings(tracks)
    width = window_width(window, usual_interval(found))
    parts, unit = [cut(outing, width, min_animals) for outing in found], unit_of(tracks)
    record = group_record(tracks, parts)
    table = pd.concat([_rows(part, unit) for part in parts if len(part.end)], ignore_index=True)
    table.attrs["record"] = record
    return table


def group_record(tracks: Tracks, parts: list[Windows]) -> dict[str, Any]:
    """The tracks' record, plus `window` in minutes and group warnings, minus the projection."""
    record = {key: value for key, value in tracks.record.items() if key != "projection"}
    warnings = record["warnings"] + check_group(parts)
    return record | {"window": parts[0].width / MINUTE, "warnings": warnings}


def _rows(part: Windows, unit: str | None) -> pd.DataFrame:
    headings = part.headings()
    moved = np.count_nonzero(headings, axis=1)
    polarisation = (abs(headings.sum(axis=1)) / moved.clip(1)).clip(max=1)
    columns = {
        "time": as_written(part.end, unit),
        "phi": abs(part.mean_velocity()),
        "animals": part.seen.sum(axis=1),
        "polarisation": np.where(part.enough & (moved >= 2), polarisation, np.nan),
    }
    return pd.DataFrame(columns | part.outing.labels)
