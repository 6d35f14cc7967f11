"""Vector layers: the distance to the nearest feature, and the polygon that holds a point."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj

from movezoo.maps.extra import library
from movezoo.maps.files import MapFile, as_name
from movezoo.maps.plane import Plane
from movezoo.models.parts.errors import InputError
from movezoo.reading.options import some

OUTSIDE = "(none)"
_LONGEST_EDGE = {True: 0.05, False: 5000.0}  # in degrees or metres; a longer one bends on the plane
_MOST_LABELS = 60


class Shapes(NamedTuple):
    """Shapely geometries in their own `system`, which is None on a flat grid."""

    geometries: np.ndarray
    system: pyproj.CRS | None

    def on(self, plane: Plane, box: np.ndarray | None = None) -> np.ndarray:
        """Their single parts on the plane, cut to a little more than any (2, 2) corners `box`."""
        shapely, shapes = library("shapely", "A vector layer"), self.geometries
        degrees = bool(self.system and self.system.is_geographic)
        if box is not None:
            windows = shapely.box(*np.transpose(self._windows(plane, box)))
            window, near = shapely.STRtree(shapes).query(windows)
            shapes = shapely.intersection(shapely.make_valid(shapes[near]), windows[window])
        shapes = shapely.get_parts(shapely.get_parts(shapes))
        shapes = shapes[~shapely.is_empty(shapes)]
        if self.system:
            shapes = shapely.segmentize(shapes, _LONGEST_EDGE[degrees])
        return shapely.transform(shapes, lambda xy: plane.of(self.system, xy))

    def _windows(self, plane: Plane, box: np.ndarray) -> list[np.ndarray]:
        """Bounds in the shapes' system that cover the box, for each convention of longitude."""
        if self.system is None:
            return [plane.to(None, box).ravel()]
        change = pyproj.Transformer.from_crs(plane.crs, self.system, always_xy=True)
        (west, south), (east, north) = box
        bounds: np.ndarray = np.r_[change.transform_bounds(west, south, east, north, 101)]
        if not self.system.is_geographic:
            return [bounds]
        bounds[2] += 360 * (bounds[2] < bounds[0])
        return [bounds + turn * np.array([1, 0, 1, 0]) for turn in (-360, 0, 360)]


def read_shapes(file: MapFile, plane: Plane, flag: str) -> tuple[Shapes, dict[str, np.ndarray]]:
    """The features of a file with one layer, and their fields."""
    pyogrio, shapely = library("pyogrio", flag), library("shapely", flag)
    title, faults = file.path.name, pyogrio.errors
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [name for name, kind in pyogrio.list_layers(file.path) if kind]
            named = [name for name in layers if name in file.names] or layers
            if len(named) > 1:
                raise InputError(
                    f"{title} has the layers {some(layers, 20)}. Choose one with {flag} NAME=FILE."
                )
            meta, _, wkb, fields = pyogrio.raw.read(file.path, layer=named[0], force_2d=True)
            shapes = shapely.from_wkb(wkb, on_invalid="fix")
    except (faults.DataSourceError, faults.DataLayerError, IndexError, UnicodeError) as error:
        raise InputError(
            f"{title} is damaged, or has no points, lines or polygons that GDAL reads."
        ) from error
    if not (abs(shapely.get_coordinates(shapes)) < 1e9).all():
        raise InputError(f"{title} has coordinates that are infinite or missing. Mend them.")
    kept = shapely.get_num_coordinates(shapes) > 0
    if not kept.any():
        raise InputError(f"{title} has no points, lines or polygons.")
    system = meta["crs"]
    past_poles = abs(shapely.total_bounds(shapes[kept])[1::2]).max() > 90.001
    if system and past_poles and pyproj.CRS(system).is_geographic:
        system = None  # GDAL takes any GeoJSON to be in degrees
    found = {name: field[kept] for name, field in zip(meta["fields"], fields, strict=True)}
    return Shapes(shapes[kept], plane.system_of(system, title)), found


class Layer:
    """A vector file, with columns whose names start with the user's name for it, or the file's.

    Attributes:
        names: NAME_distance and, if there are polygons, NAME_inside and NAME_FIELD for each field
            of text that has few values.
    """

    def __init__(self, given: Any, plane: Plane) -> None:
        self.file, self.plane = MapFile.of(given, "--layer"), plane
        self.title = self.file.path.name
        if len(self.file.names) > 1:
            raise InputError(f"--layer takes one name for {self.title}, as in roads=FILE.")
        self.shapes, fields = read_shapes(self.file, plane, "--layer")
        shapely = library("shapely", "--layer")
        self._polygons = np.flatnonzero(shapely.get_dimensions(self.shapes.geometries) == 2)
        texts = {k: pd.Series(v[self._polygons]) for k, v in fields.items() if v.dtype == object}
        self._labels = {
            name: text.astype("str").fillna(OUTSIDE)
            for name, text in texts.items()
            if 0 < text.astype("str").nunique() <= _MOST_LABELS
        }
        kinds = ["distance", *["inside"] * bool(self._polygons.size), *map(as_name, self._labels)]
        self.names = [f"{(self.file.names or [self.file.stem])[0]}_{kind}" for kind in kinds]

    def at(self, xy: np.ndarray, column: int) -> np.ndarray:
        """(n,) metres to the nearest feature, 1 inside a polygon and else 0, or a label."""
        holder = self._holders(xy)
        if column == 1:
            return (holder >= 0).astype(float)
        if column > 1:
            return np.array([*[*self._labels.values()][column - 2], OUTSIDE], object)[holder]
        shapely, metres, out = library("shapely", "--layer"), np.zeros(len(xy)), holder < 0
        points = shapely.points(xy[out])
        edges = self._edges.geometries[self._edges.nearest(points)]
        ends = shapely.get_coordinates(shapely.shortest_line(points, edges))[1::2]
        metres[out] = self.plane.metres(xy[out], ends)
        return metres

    def _holders(self, xy: np.ndarray) -> np.ndarray:
        """(n,) the last polygon that holds each point, as a map draws it on top, or else -1."""
        shapely, system = library("shapely", "--layer"), self.shapes.system
        found, polygons = np.full(len(xy), -1), self.shapes.geometries[self._polygons]
        if polygons.size:
            x, y = self.plane.to(system, xy).T
            if system and system.is_geographic:
                west = shapely.total_bounds(polygons)[0]
                x = (x - west) % 360 + west
            polygon, point = shapely.STRtree(shapely.points(x, y)).query(polygons, "intersects")
            np.maximum.at(found, point, polygon)
        return found

    @cached_property
    def _edges(self) -> Any:
        """A tree of the features' points and single edges, in which the nearest is soon found."""
        shapely, parts = library("shapely", "--layer"), self.shapes.on(self.plane)
        size = shapely.get_dimensions(parts)
        lines = np.r_[parts[size == 1], shapely.get_rings(parts[size == 2])]
        xy, line = shapely.get_coordinates(lines, return_index=True)
        edges = np.stack([xy[:-1], xy[1:]], axis=1)[line[1:] == line[:-1]]
        edges = edges[np.isfinite(edges).all(axis=(1, 2))]
        return shapely.STRtree(np.r_[parts[size == 0], shapely.linestrings(edges)])
