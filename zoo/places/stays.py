"""Stays: spells that an animal spends in one place, and the sites at which they recur."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer

from movezoo.places.fixes import Fixes

_SHARE, _LEAST = 0.02, 50.0  # of the animals' reach, and metres, which is above GPS error
_CROSSINGS, _STEPS = 10, 3


def default_radius(animals: list[Fixes]) -> float:
    """Metres that count as one place: a small share of how far the median animal ranges."""
    reach = [np.quantile(np.hypot(*(a.xy - np.median(a.xy, axis=0)).T), 0.99) for a in animals]
    return float(f"{max(_SHARE * np.median(reach), _LEAST):.1g}")


def default_minutes(fixes: Fixes, radius: float) -> float:
    """The shortest stay: several steps, and many times what a travelling animal takes to pass."""
    moved = fixes.step > 0
    metres = np.hypot(*np.diff(fixes.xy, axis=0, prepend=fixes.xy[:1]).T)[moved] + 1e-9
    speed = np.quantile(metres / fixes.step[moved], 0.5, weights=metres, method="inverted_cdf")
    passing = min(_CROSSINGS * 2 * radius / speed, np.ptp(fixes.minutes) / 20)
    return float(f"{max(passing, _STEPS * np.median(fixes.step[moved])):.2g}")


class _Windows(BaseIndexer):
    """Each row's window runs from itself to the row that `index_array` gives."""

    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: Any = None,
        center: Any = None,
        closed: Any = None,
        step: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(num_values), self.index_array + 1


def stays(animal: Fixes, radius: float, shortest: float) -> pd.DataFrame:
    """One animal's stays in order: the `first` and `last` fix, `site`, and its `east` and `north`.

    A stay is a run of overlapping spells of `shortest` minutes, in each of which the fixes lie in
    a box with a diagonal of two radii. Sites count from 0, in the order of their first visits.
    """
    time, count = animal.minutes, len(animal.minutes)
    ends = np.searchsorted(time, time + shortest * (1 - 1e-6))
    windows = pd.DataFrame(animal.xy).rolling(_Windows(ends.clip(0, count - 1)), min_periods=1)
    diagonal = np.hypot(*(windows.max() - windows.min()).to_numpy().T)
    still = np.flatnonzero(
        (ends < count) & (diagonal <= 2 * radius * animal.plane.stretch(animal.xy))
    )
    opens = np.diff(np.r_[-1, still]) > 0
    opens[1:] = still[1:] > ends[still[:-1]]
    first, last = still[opens], ends[still[np.roll(opens, -1)]]
    middles = [np.median(animal.xy[a : b + 1], axis=0) for a, b in zip(first, last, strict=True)]
    places = np.reshape(middles, (-1, 2))

    # The longest stays found the sites, and each takes the others that lie near it.
    founder, reach = np.full(len(first), -1), 2 * radius * animal.plane.stretch(places)
    for stay in np.argsort(time[first] - time[last], kind="stable"):
        if founder[stay] < 0:
            founder[(founder < 0) & (np.hypot(*(places - places[stay]).T) <= reach[stay])] = stay
    # A wild fix or a brief outing does not make two visits of one.
    new = np.ones(len(first), bool)
    new[1:] = (np.diff(founder) != 0) | (time[first[1:]] - time[last[:-1]] >= shortest)
    east, north = places[founder[new]].T
    site = pd.factorize(founder[new])[0]
    columns = {"first": first[new], "last": last[np.roll(new, -1)], "site": site}
    return pd.DataFrame(columns | {"east": east, "north": north})
