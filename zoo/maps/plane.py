"""The plane on which tracks were projected, and conversions between it and other systems."""

from functools import cached_property
from typing import Any

import numpy as np
import pyproj

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import to_map
from movezoo.reading.positions.ground import RADIUS

_EARTH = pyproj.Geod(ellps="WGS84")


class Plane:
    """The map that a record's `projection` names. Points are (n, 2) metres on it.

    Attributes:
        crs: its system, or None for tracks on a flat grid. A system of None always means that grid.
    """

    def __init__(self, projection: dict[str, Any]) -> None:
        self.projection = projection
        self.crs = pyproj.CRS(projection["proj"]) if "proj" in projection else None

    def to(self, system: Any, xy: np.ndarray) -> np.ndarray:
        """The coordinates in `system` of points on the plane."""
        if self.crs is None:
            return xy / self.projection["metres_per_unit"] + self.projection["origin"]
        return _transformed(self.crs, system, xy)

    def of(self, system: Any, coordinates: np.ndarray) -> np.ndarray:
        """The points on the plane that have these coordinates in `system`."""
        if self.crs is None:
            return to_map(coordinates, self.projection)
        return _transformed(system, self.crs, coordinates)

    def to_given(self, xy: np.ndarray) -> np.ndarray:
        """The coordinates in the system of the user's own file."""
        return self.to(self.projection.get("crs"), xy)

    def of_given(self, coordinates: np.ndarray) -> np.ndarray:
        return to_map(coordinates, self.projection)

    def centre(self, given: Any, names: list[str]) -> np.ndarray:
        """The point for a pair of the user's coordinates, called `names`, or for such text."""
        try:
            pair = np.array(given.split(",") if isinstance(given, str) else given, float)
            point = self.of_given(pair.reshape(1, 2))[0]
        except (TypeError, ValueError):
            point = np.array(np.nan)
        if not np.isfinite(point).all():
            raise InputError(f"The centre must be {','.join(names).upper()}, not {given!r}.")
        return point

    def metres(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """(n,) the distances over the ground between two sets of points, or to one point."""
        return np.hypot(*self.east_and_north(*np.broadcast_arrays(start, end)).T)

    def east_and_north(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """(n, 2) the metres over the ground from each start to its end, by the first heading."""
        if self.crs is None:
            return end - start
        heading, _, metres = _EARTH.inv(*self.to(4326, start).T, *self.to(4326, end).T)
        heading = np.radians(heading)
        return np.c_[metres * np.sin(heading), metres * np.cos(heading)]

    def stretch(self, xy: np.ndarray) -> np.ndarray:
        """The length on the plane of one metre on the ground, at (..., 2) points."""
        if self.crs is None:
            return np.ones(xy.shape[:-1])
        scale = self._central_scale
        return scale + np.square(xy).sum(axis=-1) / (4 * RADIUS**2 * scale)

    @cached_property
    def _central_scale(self) -> float:
        stereographic = pyproj.Proj(self.crs)
        return stereographic.get_factors(*stereographic(0.0, 0.0, inverse=True)).meridional_scale

    def system_of(self, system: Any, name: str) -> pyproj.CRS | None:
        """Check that the file `name`, which states this system or none, can lie on the plane."""
        system = pyproj.CRS(system) if system else None
        if system and not (system.is_geographic or system.is_projected):
            system = None  # a local grid, such as GeoPackage's undefined Cartesian system
        if system is None and self.crs is not None:
            raise InputError(
                f"{name} has no CRS, so it cannot be matched to the tracks. Give it one in a GIS. "
                "If both are on one grid in metres, read the tracks with --crs metres."
            )
        if system is not None and self.crs is None:
            raise InputError(
                f"{name} is in {system.name}, and the tracks have no CRS. Give theirs with --crs, "
                f"such as --crs {':'.join(system.to_authority() or ('EPSG', '32630'))}."
            )
        return system


def _transformed(source: Any, target: Any, xy: np.ndarray) -> np.ndarray:
    change = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return np.column_stack(change.transform(*np.ascontiguousarray(xy.T, float)))
