"""Positions on the Earth's surface, and ground distances between them."""

from typing import NamedTuple

import numpy as np
import pyproj

from movezoo.models.parts.errors import InputError

RADIUS = 6_371_000.0
_EQUATOR, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014  # WGS84
_LONGEST_DEGREE = 111_700  # metres
_PART = 20_000  # rows processed at a time, to fit in the CPU cache


class Ground(NamedTuple):
    """Fixes in WGS84 degrees if they are `on_globe`, and otherwise in metres on a flat grid."""

    x: np.ndarray
    y: np.ndarray
    on_globe: bool

    def take(self, rows: np.ndarray | slice) -> "Ground":
        return Ground(self.x[rows], self.y[rows], self.on_globe)

    def points(self) -> np.ndarray:
        """(axis, fix) Cartesian metres: Earth-centred if `on_globe`, and else on the flat grid."""
        if not self.on_globe:
            return np.array([self.x, self.y])
        lon, sine = np.radians(self.x), np.sin(np.radians(self.y))
        normal = _EQUATOR / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
        across = normal * np.sqrt((1 - sine) * (1 + sine))
        north = normal * (1 - _ECCENTRICITY_SQUARED) * sine
        return np.array([across * np.cos(lon), across * np.sin(lon), north])

    def steps_over(self, metres: float) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the fixes that end a step longer than `metres`, and those lengths.

        A cheap upper bound rules out most steps without trigonometry.
        """
        bound = np.abs(np.diff(self.x))
        bound += np.abs(np.diff(self.y))
        ends = np.r_[False, bound > metres / (_LONGEST_DEGREE if self.on_globe else 1)]
        needed = ends | np.r_[ends[1:], False]
        steps = self.take(needed).steps()[ends[needed]]
        return np.flatnonzero(ends)[steps > metres], steps[steps > metres]

    def steps(self) -> np.ndarray:
        """(fix,) the metres along the ground from the fix before, and 0 at the first."""
        chords = np.zeros(len(self.x))
        for start in range(1, len(chords), _PART):
            points = self.take(slice(start - 1, start + _PART)).points()
            chords[start : start + _PART] = lengths(np.diff(points))
        if self.on_globe:
            far = chords > 10_000  # a shorter arc is within a millimetre of its chord
            chords[far] = 2 * RADIUS * np.arcsin(np.minimum(chords[far] / (2 * RADIUS), 1))
        return chords


def locate(x: np.ndarray, y: np.ndarray, system: pyproj.CRS | float) -> Ground:
    """Convert the user's coordinates to a `Ground`.

    `system` is a CRS, or the metres in one unit of a flat grid.
    """
    if not isinstance(system, pyproj.CRS):
        return Ground(x * system, y * system, False)
    unit = system.axis_info[0].unit_conversion_factor  # to metres or radians
    if system.is_projected or not np.isclose(unit, np.radians(1)):
        x, y = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True).transform(x, y)
    if not np.isfinite(x).all():
        raise InputError(f"Some positions lie outside {system.name}. Check --crs, --x and --y.")
    return Ground(x, y, True)


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The (n,) Euclidean norms of (axis, n) vectors."""
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
