"""Find the fixes that were entered twice, under two ids."""

import numpy as np
import pandas as pd

from movezoo.reading.rows import Rows

_RUN = 10  # distinct consecutive positions in common, which two animals never share by chance
_WHOLE = 3  # the number that suffices if they make up a whole track


def find_copies(rows: Rows) -> dict[tuple[int, int], np.ndarray]:
    """The indices of the copied rows, by the pair (copy's animal, original's animal).

    The original is the animal with more fixes, or else the one that comes first in the file.
    """
    if rows.animal[0] == rows.animal[-1]:
        return {}
    columns = [rows.minutes, *(rows.table[axis].to_numpy(float) for axis in "xy")]
    key = np.zeros(len(rows.animal), np.uint64)
    for column in columns:
        key = (key ^ (key >> 29) ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    ordered = np.sort(key)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated) < _WHOLE:
        return {}

    shared = np.flatnonzero(pd.Series(key).isin(repeated))
    sizes, animal = np.bincount(rows.animal), rows.animal[shared]
    fixes = pd.DataFrame({name: c[shared] for name, c in zip("txy", columns, strict=True)})
    fixes = fixes.assign(row=shared, animal=animal)
    ranks = [rows.table["row"].to_numpy()[np.searchsorted(rows.animal, animal)], -sizes[animal]]
    fixes = fixes.iloc[np.lexsort(ranks)]
    fixes["original"] = fixes.groupby([*"txy"])["animal"].transform("first")
    fixes = fixes[fixes["animal"] != fixes["original"]].sort_values("row")

    # Rounded positions of animals that keep together agree now and then, but not for long.
    fixes["run"] = ((fixes["row"].diff() != 1) | (fixes["animal"].diff() != 0)).cumsum()
    places = fixes.drop_duplicates(["run", "x", "y"])["run"].value_counts()
    length = fixes.groupby("run")["row"].transform("size")
    whole = length == sizes[fixes["animal"]]
    proof = fixes["run"].map(places) >= np.where(whole, _WHOLE, _RUN)
    proof &= fixes.groupby(["run", "original"])["row"].transform("size") >= np.where(
        whole, _WHOLE, _RUN
    )
    # Once a pair is shown to share a track, their other shared fixes are copies too.
    copied = proof.groupby([fixes["animal"], fixes["original"]]).transform("any")
    pairs = fixes[copied].groupby(["animal", "original"])["row"]
    return {pair: own.to_numpy() for pair, own in pairs}
