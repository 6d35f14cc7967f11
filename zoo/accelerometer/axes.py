"""Identify the sensor axes (x, y, z or surge, sway, heave) among a table's columns by name."""

import re

from movezoo.reading.files.numbers import mostly_numbers
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.names import stem

_SPELLINGS = (("x", "y", "z"), ("surge", "sway", "heave"))
_ACCELERATION = re.compile(r".*acc.*|a?|raw")  # what is left of a name without its axis


def find_axes(sheet: Sheet) -> list[str]:
    """The columns that form triples whose names differ only in the axis, accelerometer first.

    A sensor that is sampled less often than the first is left out.
    """
    columns = {stem(column): column for column in sheet.cells if column not in sheet.used}
    sensors = []
    for name in columns:
        for axes in _SPELLINGS:
            for found in re.finditer(axes[0], name):
                before, after = name[: found.start()], name[found.end() :]
                three = [columns.get(before + axis + after, "") for axis in axes]
                if all(column and mostly_numbers(sheet.cells[column]) for column in three):
                    sensors.append((not _ACCELERATION.fullmatch(before + after), three))
    ordered = [three for _, three in sorted(sensors)]
    held = [sheet.cells[three[0]].count() for three in ordered]
    return [c for three, n in zip(ordered, held, strict=True) if n > 0.9 * held[0] for c in three]
