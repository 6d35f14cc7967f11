"""A test for outlying ("wild") fixes: location errors with heavier tails than a normal's.

A wild fix lies far from the line through its neighbours, while they lie close to that line. With
normal errors and a steady velocity, the ratio of the two has an F distribution. Turns and changes
of speed move the neighbours too, so they make the ratio smaller, and the test needs no fit.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.fix_quality import is_argos
from movezoo.models.parts.emissions.stated_errors import stated_variances
from movezoo.models.parts.unobserved import holds_fix, observed_rows

WILD_FIXES = "wild_fixes"
_NOTE = "Some fixes lie much further off than the rest, so location errors are heavy-tailed."
_NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])
_FREEDOM = 2 * (len(_NEIGHBOURS) - 2)
_TAILS = 10.0 ** -np.arange(2, 9)
_LEVEL = 0.002
_MOST = 200_000  # fixes tested


def has_wild_fixes(tracks: Tracks) -> bool:
    """Whether the fitted data need heavy-tailed errors. Argos data always do."""
    return derive(tracks, WILD_FIXES, _tested, Derived(None, labels=False)).labels


def with_wild_fixes(tracks: Tracks) -> Tracks:
    """The tracks, marked as needing heavy-tailed errors on other evidence than this test."""
    return replace(tracks, derived=tracks.derived | {WILD_FIXES: _verdict(True)})


def _tested(tracks: Data, memory: dict[str, Any] | None) -> Derived:
    assert isinstance(tracks, Tracks)
    if memory is None:
        argos = is_argos(tracks.table)[holds_fix(tracks)].mean() > 0.1
        return _verdict(bool(argos or too_many_spikes(spike_chances(tracks))))
    return _verdict(memory.get("heavy", False))


def _verdict(heavy: bool) -> Derived:
    return Derived(None, labels=heavy, memory={"heavy": heavy}, notes=(_NOTE,) * heavy)


def spike_chances(tracks: Tracks) -> np.ndarray:
    """A conservative p-value under normal errors for each fix that can be tested.

    It is for the fix's distance from the line through its neighbours.
    """
    observed = observed_rows(tracks)
    fixes = slice(None) if observed is None else observed
    minutes, burst = (np.cumsum(each)[fixes] for each in tracks.clock)
    xy, reach = tracks.xy[fixes], _NEIGHBOURS[-1]
    rows = np.arange(reach, len(xy) - reach, len(xy) // _MOST + 1)
    rows = rows[burst[rows - reach] == burst[rows + reach]]
    time = minutes[rows[:, None] + _NEIGHBOURS] - minutes[rows, None]
    # An animal can go and return while the fixes pause, so only evenly spaced ones are compared.
    even = np.minimum(-time[:, reach - 1], time[:, reach]) <= np.ptp(time, axis=1) / 4.5
    rows, time = rows[even], time[even]

    others = (xy @ [1, 1j])[rows[:, None] + _NEIGHBOURS] - (xy @ [1, 1j])[rows, None]
    when, where = time.mean(axis=1), others.mean(axis=1)
    time, others = time - when[:, None], others - where[:, None]
    spread = (time**2).sum(axis=1)
    velocity = (time * others).sum(axis=1) / spread
    scatter = (abs(others - velocity[:, None] * time) ** 2).sum(axis=1) / _FREEDOM
    variance = scatter * (1 + 1 / len(_NEIGHBOURS) + when**2 / spread)
    variance += stated_variances(tracks)[fixes][rows].max(axis=1)
    variance += tracks.scales.rounding**2 + 1e-12
    return stats.f.sf(abs(where - velocity * when) ** 2 / 2 / variance, 2, _FREEDOM)


def too_many_spikes(chances: np.ndarray) -> bool:
    """Whether more p-values than chance allows fall below any threshold from 1e-2 to 1e-8."""
    counts = (chances[:, None] < _TAILS).sum(axis=0)
    return bool(stats.binom.sf(counts - 1, len(chances), _TAILS).min() < _LEVEL / len(_TAILS))
