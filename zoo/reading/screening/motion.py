"""Apply the user's own limit on speed."""

import numpy as np

from movezoo.reading.positions.ground import Ground
from movezoo.reading.rows import Rows

_LONGEST_RUN = 5  # wild fixes in a row


def over_speed_limit(rows: Rows, ground: Ground) -> np.ndarray:
    """(rows,) which fixes to drop so that no step is faster than `max_speed`.

    Fast steps cut a track into runs. A short run is dropped if it is shorter than one neighbour and
    no longer than the other. A jump between two long runs is kept, since both sides look sound, and
    the column `too_fast` marks the fix that ends it.
    """
    limit, track = rows.account.options["max_speed"], np.cumsum(rows.changes())
    kept = np.arange(len(track))
    for passes_left in range(10, -1, -1):
        opens = np.diff(track[kept], prepend=0) > 0
        minutes = np.where(opens, np.inf, np.diff(rows.minutes[kept], prepend=0))
        speed = 0.06 * ground.take(kept).steps() / minutes
        starts = np.flatnonzero(opens | (speed > limit))
        size = np.diff(starts, append=len(kept))
        before = np.where(opens[starts], size, np.roll(size, 1))
        after = np.where(np.roll(opens[starts], -1), size, np.roll(size, -1))
        wild = (size <= np.minimum(before, after)) & (size < np.maximum(before, after))
        wild &= size <= _LONGEST_RUN
        if not (wild.any() and passes_left):
            break
        kept = kept[~np.repeat(wild, size)]
    if (fast := speed > limit).any():
        rows.table["too_fast"] = np.bincount(kept[fast], minlength=len(track)) > 0
        worst = rows.table.iloc[kept[speed.argmax()]]
        rows.account.warnings.append(
            f"A new column, too_fast, marks {fast.sum():,} of the steps as faster than {limit:.3g} "
            f"km/h. The fastest, {speed.max():,.0f} km/h, ends at row {worst['row']} "
            f"({worst['id']!r}). They join runs of fixes that agree among themselves, so nothing "
            "was dropped for them."
        )
    return np.bincount(kept, minlength=len(track)) == 0
