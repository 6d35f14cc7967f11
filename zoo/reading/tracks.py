"""Read positions."""

from typing import Any

import numpy as np
import pyproj

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks, TrackScales
from movezoo.models.parts.errors import InputError
from movezoo.reading.rounding import resolution
from movezoo.reading.rows import arrange, load


def read_tracks(source: Any, **options: Any) -> Tracks:
    """Read fixes from files or a DataFrame."""
    table, record = load(source, options)
    names = ["lon", "lat"] if "lon" in table else ["x", "y"]
    for name in ["time", *names]:
        if name not in table:
            raise InputError(f"There is no column {name!r}. Name it with --{name}.")
    table, minutes = arrange(table, names, record)
    xy = table[names].to_numpy(float)
    rounding = resolution(xy[:, 1]) / 12**0.5
    centre = np.median(xy, axis=0)
    if "lon" in names:
        record["projection"] = f"+proj=aeqd +lon_0={centre[0]} +lat_0={centre[1]} +datum=WGS84"
        xy = np.column_stack(pyproj.Proj(record["projection"])(xy[:, 0], xy[:, 1]))
        rounding *= 1e5
    else:
        xy = xy - centre
    clock = Clock.of_fixes(minutes, table["burst"].to_numpy())
    return Tracks(clock, xy, TrackScales.measure(clock, xy, rounding), table, record)
