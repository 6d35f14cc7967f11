"""Contours: the smallest areas that hold given shares of the time.

A nest can be far smaller than a cell of a map that also holds the trips. So a contour's cells are
halved for as long as that shrinks it, and they hold enough sampled points to be measured.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from movezoo.maps.extra import library
from movezoo.places.surfaces import Points, Surface

LEVELS = 0.5, 0.95
_SHRINKS = 0.9  # halved cells are kept if they leave less than this share of the area
_COARSE = 50  # cells; so few may keep their area when halved, merely by how they fall
_FEWEST, _MOST = 30, 400_000  # points in the mean cell, and in all
_NEAR = 0.995  # finer cells are sought within the contour of this level


class Contour(NamedTuple):
    """The cells that hold `level` of the time in `state`, which is 0 for all the states."""

    state: int
    level: float
    minutes: float  # all the time in that state
    area: float  # square metres on the ground
    corner: np.ndarray  # as in `Surface`
    cell: float
    cells: np.ndarray  # (cell, 2) columns and rows

    def shape(self) -> Any:
        """The cells as a multipolygon on the plane."""
        shapely, features = library("shapely", "map"), library("rasterio.features", "map")
        if not len(self.cells):
            return shapely.MultiPolygon()
        # The cells may lie far apart, so each run of empty columns or rows is traced as one.
        across, down = (np.union1d(axis, axis + 1) for axis in self.cells.T)
        inside = np.zeros((len(down), len(across)), bool)
        inside[down.searchsorted(self.cells[:, 1]), across.searchsorted(self.cells[:, 0])] = True
        traced = features.shapes(inside.view(np.uint8), inside)
        whole = shapely.MultiPolygon([shapely.geometry.shape(each) for each, _ in traced])

        def placed(xy: np.ndarray) -> np.ndarray:
            column, row = xy.astype(int).T
            return self.corner + self.cell * np.c_[across[column], -down[row]]

        return shapely.transform(whole, placed)


def contours(surface: Surface, points: Points) -> Iterator[Contour]:
    """Those of each of the surface's bands, at each of `LEVELS`."""
    rng, width = np.random.default_rng(0), surface.minutes.shape[2]
    for state, band in enumerate(surface.bands()):
        used, total = np.flatnonzero(band), band.sum()
        own = np.flatnonzero(points.state == state - 1) if state else np.arange(len(points.state))
        own = own[rng.integers(len(own), size=_MOST)] if len(own) > _MOST else own
        xy, share = points.xy[own], points.minutes[own] / points.minutes[own].sum()
        cells = np.c_[used % width, used // width]
        areas, before = _ranked(surface, surface.cell, cells, band.flat[used] / total)
        near = np.isin(surface.cell_of(xy), used[before < _NEAR])
        found = [
            Contour(state, x, total, areas @ (before < x), *surface[1:3], cells[before < x])
            for x in LEVELS
        ]
        yield from _refined(surface, found, xy[near], share[near])


def _ranked(
    surface: Surface, cell: float, cells: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's area on the ground, and the share of the time in cells denser than it."""
    areas = (cell / surface.plane.stretch(surface.corner + cell * (cells + 0.5) * [1, -1])) ** 2
    order, before = np.argsort(-share / areas, kind="stable"), np.empty(len(share))
    before[order] = np.cumsum(share[order]) - share[order]
    return areas, before


def _refined(
    surface: Surface, found: list[Contour], xy: np.ndarray, share: np.ndarray
) -> list[Contour]:
    cell, open_levels = surface.cell, list(range(len(found))) if len(xy) else []
    while open_levels and (cell := cell / 2) > surface.cell / 2**16:
        column, row = (abs(xy - surface.corner) / cell).astype(np.int64).T
        keys, index, counts = np.unique(row << 32 | column, False, True, True)
        cells = np.c_[keys & (2**32 - 1), keys >> 32]
        areas, before = _ranked(surface, cell, cells, np.bincount(index, share))
        for k in list(open_levels):
            inside = before < found[k].level
            better = areas @ inside < _SHRINKS * found[k].area or len(found[k].cells) < _COARSE
            if better and counts[inside].mean() >= _FEWEST:
                found[k] = found[k]._replace(area=areas @ inside, cell=cell, cells=cells[inside])
            else:
                open_levels.remove(k)
    return found
