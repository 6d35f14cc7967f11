"""The central place of each animal, such as its nest, den or fold: given, or found in its stays."""

from typing import Any

import numpy as np
import pandas as pd

from movezoo.maps.files import as_name
from movezoo.places.fixes import Fixes

_PLACES = "centre", "center", "nest", "den", "fold", "colony"
_AXES = {"lon": [("lon", "lat"), ("long", "lat"), ("longitude", "latitude")], "x": [("x", "y")]}


def listed_centre(animal: Fixes) -> np.ndarray | None:
    """The centre in columns such as nest_lon and nest_lat, or None if the animal has none."""
    columns: dict[str, Any] = {as_name(str(name)): name for name in animal.table}
    for place in _PLACES:
        for axes in _AXES[animal.names[0]]:
            if all(f"{place}_{axis}" in columns for axis in axes):
                cells = animal.table[[columns[f"{place}_{axis}"] for axis in axes]].dropna()
                if len(cells):
                    pair = [str(cell).replace(",", ".") for cell in cells.iloc[0]]
                    return animal.plane.centre(pair, animal.names)
    return None


def found_centre(animal: Fixes, stays: pd.DataFrame) -> np.ndarray | None:
    """The site with the greatest product of time and returns, or None if none was returned to."""
    minutes = animal.minutes[stays["last"]] - animal.minutes[stays["first"]]
    score = np.bincount(stays["site"], minutes) * (np.bincount(stays["site"]) - 1)
    if not score.any():
        return None
    return stays.loc[stays["site"] == score.argmax(), ["east", "north"]].to_numpy()[0]
