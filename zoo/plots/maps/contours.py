"""Maps of the contours of occurrence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from movezoo.maps.backdrop import add_polygons
from movezoo.maps.plane import Plane
from movezoo.places.contours import LEVELS, Contour
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import colour, legend, state_title
from movezoo.plots.maps.sheets import MOST_MAPS, Sheet
from movezoo.results.view import FitView

_ALPHAS = dict(zip(LEVELS, (1.0, 0.35), strict=True))
_SPECK = 1 / 120  # of the map's side; a contour that would fit in such a square is drawn bold


def contour_maps(
    fit: FitView, contours: Mapping[str, list[Contour]], raster: Any, layer: Any
) -> Chart:
    """A map for each name, with each state's inner and outer contour filled in its colour."""
    names, states = (
        list(contours)[: 1 if len(contours) > MOST_MAPS else None],
        fit.summary["states"],
    )
    sheet = Sheet(len(names), Plane(fit.summary["data"]["projection"]), raster, layer)
    for axes, name in zip(sheet.grid, names, strict=True):
        own = [each for each in contours[name] if each.area and (each.state or states < 2)]
        shapes = [each.shape() for each in own]
        corners = np.reshape([shape.bounds for shape in shapes], (-1, 2))
        sheet.finish(axes, name or "All animals", corners)
        speck = (_SPECK * np.ptp(corners, axis=0).max()) ** 2
        for k in np.argsort([-each.area for each in own]):  # the smallest on top
            shade, width = colour(max(own[k].state, 1)), 3.0 if own[k].area < speck else 0.5
            style = {"color": shade, "alpha": _ALPHAS[own[k].level], "joinstyle": "round"}
            add_polygons(axes, list(shapes[k].geoms), 1.0, linewidths=width, **style)
    keys = [
        Patch(color=colour(k + 1), label=state_title(fit, k + 1)) for k in range(max(states, 1))
    ]
    shares = f"{LEVELS[0]:.0%} (dark) and {LEVELS[1]:.0%} (pale)"
    legend(sheet.figure, keys, f"Occurrence while tracked: {shares} of the time in each state")
    return sheet.figure
