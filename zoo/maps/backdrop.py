"""What lies beneath the tracks on a map: land, the user's raster and layers, and a graticule."""

import contextlib
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from movezoo.maps import coast
from movezoo.maps.extra import library
from movezoo.maps.files import MapFile, listed
from movezoo.maps.plane import Plane
from movezoo.maps.rasters import Raster
from movezoo.maps.vectors import read_shapes
from movezoo.models.parts.errors import InputError

_SEA, _LAND, _SHORE, _GRID = "#EEF5FA", "#F3EFE6", "#A9A294", "#B4BCC4"
_LAYER, _EDGE = "#DDD6C4", "#7D7666"
_SHADES = LinearSegmentedColormap.from_list("shades", ["#FBFBF8", "#8E968C"])
_COAST_FROM = 20_000.0  # metres across; on a smaller map the coastline's error would mislead
_COARSE_FROM = 1.5e6
_CELLS = 140


class Backdrop:
    """Draws beneath any number of maps on one plane, with one scale of shades for them all.

    Args:
        plane: the tracks' plane.
        raster: a file whose first band is drawn in shades of grey.
        layer: one or more vector files. They take the place of the world's coastline.
    """

    def __init__(self, plane: Plane, raster: Any = None, layer: Any = None) -> None:
        self.plane, self._meshes = plane, list[Any]()
        self._raster = Raster(raster, plane) if raster else None
        files = [MapFile.of(each, "--layer") for each in listed(layer)]
        self._layers = [read_shapes(file, plane, "--layer")[0] for file in files]

    def draw(self, axes: Axes, unit: float = 1.0, labelled: bool = True) -> None:
        """Fill the axes' limits, which are in `unit` metres. `labelled` marks the degrees."""
        box = np.transpose([axes.get_xlim(), axes.get_ylim()]) * unit
        side = np.ptp(box, axis=0).max()
        axes.set_autoscale_on(False)
        if self.plane.crs and not self._layers and side > _COAST_FROM:
            with contextlib.suppress(InputError):  # without the extra, a map has no coast
                land = coast.land(self.plane, box, coarse=side > _COARSE_FROM)
                axes.set_facecolor(_SEA)
                _add_shapes(axes, land, unit, _LAND, _SHORE, -4)
        if self._raster:
            edges = np.linspace(box[0], box[1], _CELLS + 1)
            middles = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T), axis=-1)
            values = self._raster.at(middles.reshape(-1, 2), 0).reshape(_CELLS, _CELLS)
            self._meshes.append(axes.pcolormesh(*edges.T / unit, values, cmap=_SHADES, zorder=-3))
        for shapes in self._layers:
            fill = "none" if self._raster else _LAYER
            _add_shapes(axes, shapes.on(self.plane, box), unit, fill, _EDGE, -2)
        if self.plane.crs:
            _graticule(axes, self.plane, box, unit, labelled)

    def add_key(self, figure: Any) -> None:
        """Give the raster's shades one scale and a colour bar, once every map is drawn."""
        if not self._raster:
            return
        values = np.concatenate([mesh.get_array().compressed() for mesh in self._meshes])
        if not values.size:
            raise InputError(f"{self._raster.title} has no data on this map. Check its CRS.")
        scale = Normalize(values.min(), values.max())
        for mesh in self._meshes:
            mesh.set_norm(scale)
        beside = [mesh.axes for mesh in self._meshes]
        bar = figure.colorbar(self._meshes[0], ax=beside, shrink=0.5, aspect=25, pad=0.02)
        bar.set_label(self._raster.names[0], size=8, parse_math=False)
        bar.ax.tick_params(labelsize=7)
        bar.solids.set_rasterized(False)


def add_polygons(axes: Axes, polygons: Any, unit: float, **style: Any) -> None:
    """Draw Shapely polygons with their holes, on axes that are in `unit` metres."""
    shapely = library("shapely", "A vector layer")
    rings = shapely.get_rings(shapely.orient_polygons(polygons))
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    codes = np.where(np.diff(ring, prepend=-1), Path.MOVETO, Path.LINETO)
    codes[np.diff(ring, append=-1) != 0] = Path.CLOSEPOLY
    axes.add_collection(PathCollection([Path(xy / unit, codes)], **style), autolim=False)


def _add_shapes(axes: Axes, parts: Any, unit: float, fill: str, edge: str, order: int) -> None:
    shapely = library("shapely", "A vector layer")
    parts = shapely.simplify(parts, np.ptp(axes.get_xlim()) * unit / 3000, preserve_topology=False)
    size = np.where(shapely.is_empty(parts), -1, shapely.get_dimensions(parts))
    if (size == 2).any():
        style = {"facecolors": fill, "edgecolors": edge, "linewidths": 0.4}
        add_polygons(axes, shapely.get_parts(parts[size == 2]), unit, zorder=order, **style)
    if lines := [shapely.get_coordinates(line) / unit for line in parts[size == 1]]:
        axes.add_collection(LineCollection(lines, colors=edge, lw=0.6, zorder=order), autolim=False)
    if (size == 0).any():
        x, y = shapely.get_coordinates(parts[size == 0]).T / unit
        axes.scatter(x, y, 12, edge, marker="s", linewidths=0, zorder=order)


def _graticule(axes: Axes, plane: Plane, box: np.ndarray, unit: float, labelled: bool) -> None:
    """Meridians and parallels, labelled where they meet the bottom and the left edge."""
    grid = np.stack(np.meshgrid(*np.linspace(box[0], box[1], 60).T), axis=-1)
    degrees = plane.to(4326, grid.reshape(-1, 2)).reshape(grid.shape)
    middle = degrees[30, 30, 0]
    degrees[..., 0] = (degrees[..., 0] - middle + 180) % 360 - 180 + middle
    spans = np.array([degrees.min(axis=(0, 1)), degrees.max(axis=(0, 1))])
    lines = []
    for axis, (ticks, letters) in enumerate([(axes.set_xticks, "WE"), (axes.set_yticks, "SN")]):
        locator = MaxNLocator(5 if spans[1, axis] - spans[0, axis] > 20 else 4, steps=[1, 2, 5, 10])
        values = np.asarray(locator.tick_values(*spans[:, axis]))
        values = values[(spans[0, axis] <= values) & (values <= spans[1, axis])]
        edge, along = (degrees[0], grid[0]) if axis == 0 else (degrees[:, 0], grid[:, 0])
        marks = {}
        for value in values:
            line = np.linspace(spans[0], spans[1], 200)
            line[:, axis] = value
            lines.append(plane.of(4326, line) / unit)
            past = edge[:, axis] - value
            for i in np.flatnonzero((past[:-1] < 0) != (past[1:] < 0))[:1]:
                at = np.interp(past[i] / (past[i] - past[i + 1]), [0, 1], along[i : i + 2, axis])
                signed = round((value + 180) % 360 - 180, 7)
                side = letters[int(signed > 0)] * (abs(signed) not in (0, 180))
                marks[at / unit] = f"{abs(signed):.10g}\N{DEGREE SIGN}{side}"
        if labelled:
            ticks(list(marks), list(marks.values()))
    axes.add_collection(LineCollection(lines, colors=_GRID, lw=0.3, zorder=-1), autolim=False)
    if labelled:
        axes.tick_params(labelsize=7, length=2, pad=2)
        axes.tick_params(axis="y", labelrotation=90)
        for text in axes.get_yticklabels():
            text.set_verticalalignment("center")
