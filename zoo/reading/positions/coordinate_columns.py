"""Detect columns that hold coordinates, and so could reveal the animals' location."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from movezoo.reading.names import ROLES, key, stem

# Ambiguous, since sensors use these names too.
_AXES = {"x": {"x", "east", "xm"}, "y": {"y", "north", "ym"}}
_NAMES = {key(name) for role in ("x", "y", "lon", "lat") for name in ROLES[role]}
_WORDS = {"longitude", "latitude", "easting", "northing", "utm", "lonlat", "latlon", "latlong"}
_LON, _LAT = {"lon", "long", "lng"}, {"lat"}
_GRID = 1e5  # metres: as large as a national grid's coordinates, and larger than any sensor's count


def _own(name: str) -> str:
    """A column's name without the suffix that is added when the name is already in use."""
    return re.sub("_(animals|weather|original)$", "", name)


def _words(name: str) -> set[str]:
    return {key(word) for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)}


def _axis(name: str) -> str:
    return next((axis for axis, names in _AXES.items() if stem(_own(name)) in names), "")


def named_as_coordinates(names: Iterable[str], *, axes: bool) -> list[str]:
    """The `names` that look like coordinates, such as `Longitude (deg)` or `dive_start_lat`.

    Plain axis names such as x and y count only if `axes` is true.
    """
    words = {name: _words(name) for name in names}
    # Alone, "long" may be a length and "lat" a lateral acceleration.
    paired = all(any(each & short for each in words.values()) for short in (_LON, _LAT))
    telling = _WORDS | {"lon", "lng"} | (_LON | _LAT if paired else set())
    return [
        name
        for name, own in words.items()
        if (axes if _axis(name) else stem(_own(name)) in _NAMES or own & telling)
    ]


def coordinates(columns: Mapping[str, np.ndarray], *, lone_axes: bool) -> list[str]:
    """The names of the numeric `columns` that are coordinates.

    Columns x and y count unless a column z shows that they are a sensor's axes. With `lone_axes`,
    an x with no y, or a y with no x, counts too.
    """
    axes = [name for name in columns if _axis(name)]
    third = [columns[name] for name in columns if stem(name) in ("z", "up", "zm")]
    sensed = bool(third) and all(_alike(columns[name], third[0]) for name in axes)
    enough = lone_axes or len({*map(_axis, axes)}) == 2
    return named_as_coordinates(columns, axes=enough and not sensed)


def _alike(axis: np.ndarray, third: np.ndarray) -> bool:
    """Whether `axis` could belong to the same sensor as `third`, the z column.

    A sensor's axes change by similar amounts, whereas degrees change far less than a depth does.
    """
    axis, third = (each[np.isfinite(each)] for each in (axis, third))
    steps = [abs(np.diff(each)).sum() / max(len(each), 1) for each in (axis, third)]
    return bool(abs(axis).max(initial=0) < _GRID and 30 * steps[0] >= steps[1])
