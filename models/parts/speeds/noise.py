"""What is known of each step's location error before any fit: the resolution, and wild fixes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.fix_quality import CLASSES, SPREADS
from movezoo.models.parts.emissions.stated_errors import stated_variances
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.midpoints import WholeSteps

_GPS = 10.0  # metres: a step that ordinary GPS error gives
_SPIKE = 3.0  # how many times farther a wild fix lies than the steps around it reach
_CALM = 4  # steps on either side. Among fewer, a real outing between two rests would look wild.


class Noise(NamedTuple):
    """(row, 1) arrays, at the rows where the steps are scored.

    Attributes:
        length: the median metres that the stated errors of its two fixes add to the step, or None.
        length_before: the same for the step before.
        out: whether the step leads out to a wild fix.
        back: whether it leads back from one.
        wild_turn: whether a wild fix makes the turn into the step meaningless.
    """

    length: Any
    length_before: Any
    out: Any
    back: Any
    wild_turn: Any


def step_noise(tracks: Tracks, resolution: float) -> tuple[Noise, Any]:
    """The `Noise`, and the resolution in metres. If that is 0 it is chosen from the data."""
    if not 0 <= resolution < np.inf:
        raise InputError(f"resolution must be 0 or more metres, not {resolution}.")
    made = derive(tracks, "step noise", partial(_made, resolution))
    return made.rows, made.constants


def long_step(tracks: Tracks) -> float:
    """The metres that only a tenth of the steps exceed, or 0 if there are none."""
    clock, ends, _ = WholeSteps.of(tracks)
    lengths = np.hypot(*np.diff(tracks.xy[ends], axis=0).T)[~clock.opens[1:]]
    return float(np.quantile(lengths, 0.9)) if lengths.size else 0.0


def fix_variances(tracks: Data) -> np.ndarray:
    """(row,) square metres on an axis, from a stated error or an Argos ellipse or class, or 0."""
    table = tracks.table.reindex(columns=["argos_class", "semi_major", "semi_minor"])
    by_class = table["argos_class"].map(dict(zip(CLASSES, SPREADS**2, strict=True)))
    axes = table[["semi_major", "semi_minor"]].astype(float) ** 2 / 2
    argos = axes.mean(axis=1).fillna(by_class.astype(float)).fillna(0.0)
    return argos.to_numpy() + stated_variances(tracks).mean(axis=1)


def _made(resolution: float, tracks: Data, memory: dict[str, Any] | None) -> Derived:
    assert isinstance(tracks, Tracks)
    if not (resolution := (memory or {}).get("resolution", resolution)):
        # Positions that are far more exact than GPS show themselves by their short steps.
        resolution = max(min(_GPS, long_step(tracks) / 2 or _GPS), 3 * tracks.scales.rounding)
    (_, opens), ends, middles = WholeSteps.of(tracks)

    def at_rows(values: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(tracks.xy), 1), values.dtype)
        rows[middles, 0] = values
        return rows

    variance = fix_variances(tracks)[ends]
    lengths: list[Any] = [None, None]
    if variance.any():
        length = np.sqrt(np.log(4) * (variance + np.roll(variance, 1)))
        lengths = [at_rows(np.roll(length, lag)) for lag in (0, 1)]
    wild = _spikes(tracks.xy[ends] @ [1, 1j], opens, resolution)
    flags = wild, np.roll(wild, 1), wild | np.roll(wild, 1) | np.roll(wild, 2)
    notes = [
        f"{wild.sum():,} fix(es) jump out and straight back, far beyond the steps around them. "
        "They are taken to be wild, and say nothing of the state."
    ] * bool(wild.any())
    rows, memory = Noise(*lengths, *map(at_rows, flags)), {"resolution": float(resolution)}
    return Derived(rows, np.float64(resolution), memory=memory, notes=tuple(notes))


def _spikes(place: np.ndarray, opens: np.ndarray, resolution: float) -> np.ndarray:
    """(fix,) whether each lies far from both its neighbours, while they and theirs are close."""
    step = np.where(opens, 0.0, abs(place - np.roll(place, 1)))
    across = abs(np.roll(place, -1) - np.roll(place, 1))
    others = (np.roll(step, shift) for n in range(_CALM) for shift in (1 + n, -2 - n))
    around = np.max([across, *others], axis=0).clip(resolution)
    return np.minimum(step, np.roll(step, -1)) > _SPIKE * around
