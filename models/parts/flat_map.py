"""Map projection: the positions of fixes on the plane that a record's `projection` names.

`Tracks.xy` lies on that plane unless the projection is `local`. In that case `xy` has true step
lengths, and only the plane gives the position of a fix and the distance between two animals.
"""

from typing import Any

import numpy as np
from pyproj import Transformer

from movezoo.models.parts.data import Tracks


def to_map(coordinates: np.ndarray, projection: dict[str, Any]) -> np.ndarray:
    """(fix, 2) metres on the map, from the user's own coordinates."""
    if "metres_per_unit" in projection:
        return (coordinates - projection["origin"]) * projection["metres_per_unit"]
    plane = Transformer.from_crs(projection["crs"], projection["proj"], always_xy=True)
    return np.column_stack(plane.transform(*coordinates.T))


def is_local(record: dict[str, Any]) -> bool:
    """Whether the data that were read with this record are in local metres."""
    return "local" in (record.get("projection") or {})


def on_map(tracks: Tracks) -> np.ndarray:
    """(fix, 2) metres on the map."""
    if not is_local(tracks.record):
        return tracks.xy
    names = ["lon", "lat"] if "lon" in tracks.table else ["x", "y"]
    return to_map(tracks.table[names].to_numpy(float), tracks.record["projection"])
