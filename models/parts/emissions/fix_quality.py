"""Read each fix's quality from the table: dilution of precision, Argos class or error ellipse."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.derived import derive
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import is_local, on_map
from movezoo.models.parts.unobserved import holds_fix

CLASSES = {"3": 490, "2": 1010, "1": 1200, "0": 4180, "A": 6190, "B": 10280}
"""Metres within which 68% of each Argos class's fixes lay, on seals (Costa et al. 2010)."""
SPREADS = np.array(list(CLASSES.values())) / np.sqrt(-2 * np.log(1 - 0.68))  # on each axis

# Values at which a fix's error equals `error`.
_USUAL = {"hdop": 1.0, "pdop": 1.0, "accuracy": 10.0}
_ENOUGH = 20  # fixes of one kind that are needed to estimate a parameter for that kind


class Rows(NamedTuple):
    """The quality of each fix. A field is None if it does not apply to these data."""

    factor: Any = None  # (row, 1) a multiplier of `error`
    axes: Any = None  # (row, 2, 3) the covariances along an ellipse's major and minor axes
    classes: Any = None  # (row,) the index in CLASSES of a fix with no ellipse, or else -1
    argos: Any = None  # (row, 1) whether a fix is from Argos, where others are from GPS


class Estimable(NamedTuple):
    """Which error parameters the fitted data had enough fixes to estimate."""

    ellipses: bool = False
    classes: tuple[str, ...] = ()
    floor: int = -1  # the classes up to this index in CLASSES add nothing to `error`
    argos: bool = False
    both: bool = False  # whether there are enough Argos and GPS fixes for an error for each


def fix_quality(tracks: Tracks, error_by: str) -> tuple[Rows, Estimable]:
    """The quality of each fix under `error_by`, and which error parameters can be estimated."""
    if error_by not in ("argos", "none", *_USUAL):
        raise InputError(f"error_by must be argos, {', '.join(_USUAL)} or none, not {error_by!r}.")
    if error_by == "none":
        return Rows(), Estimable()
    plain = Derived(Rows(), labels=Estimable()) if error_by == "argos" else None
    found = derive(tracks, "fix_quality", partial(_make, error_by), plain)
    return found.rows, found.labels


def is_argos(table: pd.DataFrame) -> np.ndarray:
    """(row,) whether a fix has an Argos class or an ellipse. Class G is GPS."""
    argos = (
        table["semi_major"].notna().to_numpy()
        if "semi_major" in table
        else np.zeros(len(table), bool)
    )
    if "argos_class" not in table:
        return argos
    graded, gps = (table["argos_class"].isin(names).to_numpy() for names in (list(CLASSES), ["G"]))
    return graded | (argos & ~gps)


def _make(error_by: str, tracks: Data, memory: dict[str, Any] | None) -> Derived:
    assert isinstance(tracks, Tracks)
    if memory == {}:  # the fit gave every fix the same error
        return Derived(Rows(), labels=Estimable())
    table = tracks.table.reindex(columns=["argos_class", "semi_major"])
    argos, classes = is_argos(table), np.full(len(table), -1)
    ellipse = argos & table["semi_major"].notna().to_numpy()
    classes[argos & ~ellipse] = table["argos_class"][argos & ~ellipse].map(list(CLASSES).index)
    if memory is None:
        fixes = holds_fix(tracks)
        counts = np.bincount(classes[fixes] + 1, minlength=1 + len(CLASSES))
        ellipses, of_argos, of_gps = (int(x[fixes].sum()) for x in (ellipse, argos, ~argos))
        places = np.flatnonzero(counts[1:] >= _ENOUGH).tolist()
        # Without ellipses, the best class's added error is confounded with `error`, so it is 0.
        floor = places.pop(0) if places and ellipses < _ENOUGH else -1
        names = [list(CLASSES)[place] for place in places]
        memory = {"ellipses": ellipses >= _ENOUGH, "classes": names, "floor": floor}
        memory["argos"] = bool(argos.any())
        memory["both"] = min(of_argos, of_gps) >= _ENOUGH
        memory["few_gps"] = of_argos >= _ENOUGH > of_gps
    kinds = memory.get("argos", False), memory.get("both", False)
    able = Estimable(memory["ellipses"], tuple(memory["classes"]), memory["floor"], *kinds)
    gps = table["argos_class"].isin(["G"]).to_numpy() if memory.get("few_gps") else ~argos
    rows = Rows(
        _factor(tracks.table, error_by, argos) if error_by in _USUAL else None,
        _axes(tracks, ellipse) if ellipse.any() else None,
        classes if (classes >= 0).any() else None,
        ~gps[:, None] if able.both or (memory.get("few_gps") and gps.any()) else None,
    )
    return Derived(rows, labels=able, memory=memory)


def _factor(table: pd.DataFrame, column: str, argos: np.ndarray) -> np.ndarray:
    values = table[column].mask(argos) if column in table else pd.Series()
    if values.isna().all():
        raise InputError(
            f"error_by={column} needs a column of positive numbers named {column}"
            f"{', at fixes that are not from Argos' if argos.any() else ''}. Name it so, or leave "
            "error_by out."
        )
    return np.where(argos, 1.0, values.fillna(values.median()) / _USUAL[column])[:, None]


def _axes(tracks: Tracks, present: np.ndarray) -> np.ndarray:
    """(row, 2, 3) the covariances along each error ellipse's major and minor axes.

    Argos gives semi-axes of sqrt(2) standard deviations, and the bearing of the major axis from
    true north.
    """
    table = tracks.table.reindex(columns=["semi_major", "semi_minor", "orientation"])[present]
    major, minor, bearing = table.to_numpy(float).T
    circle = np.isnan(minor + bearing)  # the reader takes an axis of 0 as unknown
    east, north = _on_plane(tracks, present, np.where(circle, 0.0, bearing))
    along = np.stack([east * east, east * north, north * north], axis=1)
    across = along[:, ::-1] * [1, -1, 1]
    axes = np.zeros((len(present), 2, 3))
    axes[present, 0] = (along + circle[:, None] * across) * major[:, None] ** 2 / 2
    axes[present, 1] = across * np.where(circle, 0.0, minor)[:, None] ** 2 / 2
    return axes


def _on_plane(tracks: Tracks, rows: np.ndarray, bearing: np.ndarray) -> np.ndarray:
    """(2, row) the projected displacement of one metre on the ground along each bearing.

    The projection's north is true north only at its centre.
    """
    definition = (tracks.record.get("projection") or {}).get("proj")
    if definition is None:
        return np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    proj = pyproj.Proj(definition)
    places = on_map(tracks)[rows]
    here = proj(places[:, 0], places[:, 1], inverse=True)
    there = pyproj.Geod(ellps="WGS84").fwd(*here, bearing, np.ones(len(bearing)))[:2]
    metre = np.subtract(proj(*there), proj(*here))
    return metre / np.hypot(*metre) if is_local(tracks.record) else metre
