"""Maps of trips and stopovers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from movezoo.places.fixes import Fixes
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import COLOURS, INK, legend
from movezoo.plots.maps.sheets import CENTRE, MOST_MAPS, Sheet, broken, centre_key

_TRACK, _SITE = "#7B858E", "#D55E00"
_OF_TRIPS = [COLOURS[k] for k in (0, 1, 2, 4, 6, 10, 3, 11)]
_POINTS = 20_000


def routes(
    animals: Mapping[str, Fixes],
    centres: Mapping[str, np.ndarray],
    trips: pd.DataFrame | None,
    stays: Mapping[str, pd.DataFrame],
    raster: Any,
    layer: Any,
) -> Chart:
    """A map for each of the first 64 animals: its trips, its centre, and its sites."""
    names = list(animals)[:MOST_MAPS]
    sheet = Sheet(len(names), animals[names[0]].plane, raster, layer)
    for axes, name in zip(sheet.grid, names, strict=True):
        own, visits = animals[name], stays[name]
        kept = slice(None, None, len(own.xy) // _POINTS + 1)
        xy, time, burst = own.xy[kept], own.table["time"].iloc[kept], np.cumsum(own.step == 0)[kept]
        axes.plot(*broken(xy, np.diff(burst, prepend=0) > 0).T, color=_TRACK, lw=0.6)
        for trip in () if trips is None else trips[trips["id"] == name].itertuples():
            during = xy[time.between(trip.start, trip.end).to_numpy()]
            shade = _OF_TRIPS[(trip.trip - 1) % len(_OF_TRIPS)]
            axes.plot(*during.T, color=shade, lw=1.0, ls="-" if trip.complete else "--")
        minutes = own.minutes[visits["last"]] - own.minutes[visits["first"]]
        sites = visits.assign(minutes=minutes).groupby(["east", "north"])["minutes"].sum()
        sizes = 12 + 150 * sites.to_numpy() / sites.max()
        places = np.reshape(sites.index.tolist(), (-1, 2))
        x, y = places.T
        axes.scatter(x, y, sizes, facecolors="none", edgecolors=_SITE, lw=1.1, zorder=3)
        if name in centres:
            axes.plot(*centres[name], **CENTRE, zorder=4)
        sheet.finish(axes, name, own.xy)
    keys = [
        Line2D([], [], color=_TRACK, lw=0.6, label="Track"),
        Line2D([], [], color=_OF_TRIPS[0], label="Trips, each in a colour"),
        Line2D([], [], color=INK, ls="--", lw=1, label="Incomplete"),
        Line2D([], [], color=_SITE, marker="o", mfc="none", lw=0, label="Sites, by time there"),
    ]
    legend(sheet.figure, [*keys, centre_key()] if centres else keys[::3])
    return sheet.figure
