"""Find the row of column names below any title lines."""

import itertools
import math
import re
import statistics
from collections.abc import Mapping
from typing import Any

from movezoo.reading.files.sheet import MISSING
from movezoo.reading.names import ROLES, fills, key, stem

HEAD = 100  # rows in which the header is sought

_VALUE = re.compile(r"[-+\u2212]?[.,]?\d[-+\d\s.,:/TZeE]*")
_DECIMALS = re.compile(r"\d[.,\uff0e]\d\d")
_ROLES = ("id", "time", "lon", "lat", "x", "y", "start", "end")
_KNOWN = {key(name) for role in _ROLES for entry in ROLES[role] for name in entry.split(" + ")}


def find_header(rows: list[list[str]], options: Mapping[str, Any]) -> tuple[int, int] | None:
    """The index of the header among `rows` and its number of known names, or None if not found.

    The header is the row with the most known column names, if that is at least two. Otherwise it is
    a row that holds no number or date and is as full as the data rows. Among such rows, the first
    that is followed by a row of values is preferred.
    """
    known = set(_KNOWN)
    for option in ("id", "time", "x", "y", "columns"):
        given = options.get(option, ())
        known.update(map(key, given.split(",") if isinstance(given, str) else map(str, given)))
    filled = {
        position: cells
        for position, row in enumerate(rows)
        if (cells := [cell.strip() for cell in row if cell.strip() not in MISSING])
    }
    has_values = [any(map(_VALUE.fullmatch, cells)) for cells in filled.values()] + [False]
    widths = [len(cells) for cells in itertools.compress(filled.values(), has_values)]
    usual = statistics.mode(widths) if widths else math.inf
    ranks = []
    for order, (position, cells) in enumerate(filled.items()):
        stems = known & {*map(stem, cells)}
        if not has_values[order] and order + 1 < len(filled) and has_values[order + 1]:
            stems |= {stem(cell) for cell in cells if any(fills(cell, role) for role in _ROLES)}
        names = len(stems - {""})
        if names > 1 or not has_values[order]:
            full = min(len(cells), usual)
            # False for a data row with a mistyped value, such as "about 0.25".
            wordy = not any(map(_DECIMALS.search, cells))
            above_data = has_values[order + 1]
            ranks.append((names * (names > 1), full, names, wordy, above_data, -position))
    return (-max(ranks)[-1], max(ranks)[2]) if ranks else None
