"""Map projection: from the user's coordinates to metres on a plane.

Where one plane would distort lengths too much, "local metres" give each step its true length.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyproj

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import to_map
from movezoo.reading.positions.ground import RADIUS, Ground, lengths, locate
from movezoo.reading.rounding import rounding

TOLERANCE = 0.01
_MANY = 100_000
_PART = 8_000


class Plane(NamedTuple):
    xy: np.ndarray  # (fixes, 2) metres
    distortion: float  # the largest relative error of a length on the map
    rounding: float  # standard deviation of the coordinates' rounding, metres
    projection: dict[str, Any]  # enough to go back to the user's coordinates


def project(x: np.ndarray, y: np.ndarray, system: pyproj.CRS | float, ground: Ground) -> Plane:
    """Project to metres, by a stereographic projection fitted to the fixes.

    That projection is conformal, so a step is stretched equally in every direction. A CRS that is
    already projected is projected again, because its own metres may be far from true. A flat grid
    is only centred and converted to metres.
    """
    errors = np.array([rounding(x), rounding(y)])
    if not isinstance(system, pyproj.CRS):
        origin = [float(np.median(_sample(axis))) for axis in (x, y)]
        xy = np.column_stack([x - origin[0], y - origin[1]]) * system
        record = {"origin": origin, "metres_per_unit": system}
        return Plane(xy, 0.0, _rms(errors) * system, record)

    lon, lat = ground.x, ground.y
    centre_lon, centre_lat, scale = _fit(_sample(lon), _sample(lat))
    proj = f"+proj=stere +lon_0={centre_lon:.6f} +lat_0={centre_lat:.6f} +k_0={scale:.6f}"
    proj += " +datum=WGS84"
    xy = _transform(pyproj.Proj(proj), lon, lat)
    if not np.isfinite(xy).all():
        raise InputError("Some fixes lie on opposite sides of the Earth. Read them separately.")
    distortion = float(np.abs(_stretch(xy, scale) - 1).max())
    if system.is_geographic:
        errors *= RADIUS * np.array([np.cos(np.radians(centre_lat)), 1])
    unit = system.axis_info[0].unit_conversion_factor  # to metres or radians
    return Plane(xy, distortion, _rms(errors) * unit, {"crs": system.srs, "proj": proj})


def in_local_metres(plane: Plane, ground: Ground, animal: np.ndarray) -> Plane:
    """Lay each animal's steps end to end, with the map's directions and their true lengths."""
    xy = _end_to_end(plane.xy, step_stretch(plane.xy, ground, plane.projection), animal)
    return plane._replace(xy=xy, projection=plane.projection | {"local": True})


def as_read(coordinates: np.ndarray, projection: dict[str, Any], animal: np.ndarray) -> np.ndarray:
    """(fix, 2) metres for these coordinates, under the stored `projection` of earlier data."""
    xy = to_map(coordinates, projection)
    if "local" not in projection:
        return xy
    ground = locate(coordinates[:, 0], coordinates[:, 1], pyproj.CRS(projection["crs"]))
    return _end_to_end(xy, step_stretch(xy, ground, projection), animal)


def step_stretch(xy: np.ndarray, ground: Ground, projection: dict[str, Any]) -> np.ndarray:
    """(fix,) the length on the map of one true metre, over the step that ends at each fix."""
    true, drawn = ground.steps(), lengths(np.diff(xy, axis=0, prepend=xy[:1]).T)
    proj = pyproj.Proj(projection["proj"])
    centre = proj.get_factors(*proj(0.0, 0.0, inverse=True)).meridional_scale
    return np.divide(drawn, true, out=_stretch(xy, centre), where=true > 0.01)


def _stretch(xy: np.ndarray, scale: float) -> np.ndarray:
    """(fix,) the length on the map of one true metre, where that is `scale` at the centre."""
    return np.einsum("ij,ij->i", xy, xy) / (4 * RADIUS**2 * scale) + scale


def _end_to_end(xy: np.ndarray, stretch: np.ndarray, animal: np.ndarray) -> np.ndarray:
    """Accumulate the steps divided by `stretch`, from each animal's first position on the map."""
    path = np.cumsum(np.diff(xy, axis=0, prepend=xy[:1]) / stretch[:, None], axis=0)
    firsts = np.flatnonzero(np.r_[True, animal[1:] != animal[:-1]])
    return path + np.repeat(xy[firsts] - path[firsts], np.diff(firsts, append=len(xy)), axis=0)


def _transform(proj: pyproj.Proj, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Project to (fix, 2) metres, in chunks that fit in the CPU cache."""
    transform = (len(lon) > _MANY and _polynomial(proj, lon, lat)) or proj
    xy = np.empty((len(lon), 2))
    for start in range(0, len(lon), _PART):
        part = slice(start, start + _PART)
        xy[part, 0], xy[part, 1] = transform(lon[part], lat[part])
    return xy


def _polynomial(proj: pyproj.Proj, lon: np.ndarray, lat: np.ndarray) -> Callable[..., Any] | None:
    """A fast polynomial approximation to `proj` over the fixes' bounding box.

    Returns None unless it is accurate to 0.01 mm.
    """
    low, high = np.array([[lon.min(), lat.min()], [lon.max(), lat.max()]])

    def powers(*axes: np.ndarray) -> Iterator[np.ndarray]:
        for values, start, length in zip(axes, low, np.maximum(high - low, 1e-6), strict=True):
            terms = np.empty((5, len(values)))
            terms[0], terms[1] = 1, (values - (start + length / 2)) * (1 / length)
            for power in range(2, 5):
                np.multiply(terms[power - 1], terms[1], out=terms[power])
            yield terms

    def transform(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        east, north = powers(lon, lat)
        return np.einsum("aij,ij->aj", weights @ north, east)

    grid = [axis.ravel() for axis in np.meshgrid(*np.linspace(low, high, 30).T)]
    exact = np.array(proj(grid[0], grid[1]))
    if not np.isfinite(exact).all():
        return None
    terms = np.einsum("ij,kj->jik", *powers(*grid)).reshape(-1, 25)
    weights = np.linalg.lstsq(terms, exact.T)[0].T.reshape(2, 5, 5)
    return transform if np.abs(transform(*grid) - exact).max() < 1e-5 else None


def _fit(lon: np.ndarray, lat: np.ndarray) -> tuple[float, float, float]:
    """The projection's central longitude, latitude and scale that keep most fixes in tolerance.

    Two choices are compared. The median position suits a home range with a few outliers. The middle
    of the extent suits long trips, with a scale at which lengths at the edge are too long by as
    much as those at the centre are too short.
    """
    lon, lat = np.radians(lon), np.radians(lat)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    middle = points.mean(axis=0)
    for count in range(2, 200):  # converges to the centre of the smallest enclosing circle
        middle += (points[np.argmin(points @ middle)] - middle) / count
    choices = []
    for centre, balanced in ((np.median(points, axis=0), False), (middle, True)):
        cosine = points @ centre / max(np.linalg.norm(centre), 1e-12)
        stretch = 2 / np.maximum(1 + cosine, 1e-12)
        scale = 2 / (1 + stretch.max()) if balanced else 1 / np.median(stretch)
        outside = np.mean(np.abs(scale * stretch - 1) > TOLERANCE)
        choices.append((outside if not balanced or outside == 0 else 2, centre, scale))
    _, (cx, cy, cz), scale = min(choices, key=lambda choice: choice[0])
    return np.degrees(np.arctan2(cy, cx)), np.degrees(np.arctan2(cz, np.hypot(cx, cy))), scale


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 10_000 + 1]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
