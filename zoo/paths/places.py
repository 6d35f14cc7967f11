"""Inverse projection: from the fit's plane to the user's coordinates and ground distances."""

from typing import Any

import numpy as np
import pyproj

from movezoo.models.parts.flat_map import is_local, to_map
from movezoo.reading.positions.ground import locate
from movezoo.reading.positions.projection import as_read, step_stretch
from movezoo.results.view import FitView


class Places:
    """Inverts the projection of `reading.positions.projection`.

    The methods take positions with a `fix` for each, which is the index of the fix that ends the
    step in which the position lies. If `fixes` gives the fix of each row of a timeline, then `fix`
    indexes those rows instead.
    """

    def __init__(self, fit: FitView, fixes: Any = None) -> None:
        data = fit.tree["constant_data"].dataset
        given = data["given"]
        self.record = fit.summary["data"]["projection"]
        self.names = [str(name) for name in given["given_column"].values]
        self.crs = self.record.get("crs")
        self.plane = pyproj.Proj(self.record["proj"]) if self.crs else None
        self.past_180 = given.values[:, 0].max() > 180
        self.local = is_local(fit.summary["data"])
        if self.local:
            self._fixes = as_read(given.values, self.record, data["id_index"].values)
            self._mapped = to_map(given.values, self.record)
            ground = locate(given.values[:, 0], given.values[:, 1], pyproj.CRS(self.crs))
            self._stretch = step_stretch(self._mapped, ground, self.record)[:, None]
            # No step ends at a burst's first fix, so it takes the stretch of the step after it.
            opens = np.flatnonzero(data["step"].values[:-1] == 0)
            self._stretch[opens] = self._stretch[opens + 1]
            if fixes is not None:
                fix = np.asarray(fixes)
                self._fixes, self._mapped = self._fixes[fix], self._mapped[fix]
                self._stretch = self._stretch[fix]

    def on_map(self, xy: np.ndarray, fix: np.ndarray) -> np.ndarray:
        """Convert (row, 2) positions to the map, from which local metres differ."""
        if not self.local:
            return xy
        return self._mapped[fix] + self._stretch[fix] * (xy - self._fixes[fix])

    def coordinates(self, xy: np.ndarray, fix: np.ndarray) -> dict[str, np.ndarray]:
        """Convert (row, 2) metres on the plane to the user's two coordinate columns.

        Longitudes keep the convention of the input, either -180 to 180 or 0 to 360.
        """
        if self.plane is None:
            x, y = (xy / self.record["metres_per_unit"] + self.record["origin"]).T
        else:
            east, north = self.on_map(xy, fix).T
            x, y = self.plane(east, north, inverse=True)
            system = pyproj.CRS(self.crs)
            unit = system.axis_info[0].unit_conversion_factor
            if system.is_projected or not np.isclose(unit, np.radians(1)):
                x, y = pyproj.Transformer.from_crs(4326, system, always_xy=True).transform(x, y)
            elif self.past_180:
                x = x % 360
        return dict(zip(self.names, (x, y), strict=True))

    def to_ground(self, xy: np.ndarray, fix: np.ndarray) -> np.ndarray:
        """(row, 2, 2) Jacobians from the plane to metres east and north on the ground.

        The projection is conformal, so each is a rotation and, unless the fit uses local metres, a
        change of scale.
        """
        if self.plane is None:
            return np.broadcast_to(np.eye(2), (len(xy), 2, 2))
        east, north = self.on_map(xy, fix).T
        factors = self.plane.get_factors(*self.plane(east, north, inverse=True))
        turn = np.arctan2(factors.dx_dphi, factors.dy_dphi)
        scale = 1.0 if self.local else factors.meridional_scale
        cos, sin = np.array([np.cos(turn), np.sin(turn)]) / scale
        return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
