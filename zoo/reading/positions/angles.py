"""Parse coordinates from cells: decimal degrees, degrees and minutes, and compass letters."""

import itertools
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, checked, glance, labels, numbers
from movezoo.reading.files.sheet import Sheet

# For each axis: the role of its column of compass letters, and its positive and negative
# directions.
_COMPASS = {"x": ("east_west", "east", "west"), "y": ("north_south", "north", "south")}
_PART = r"\d+(?:[.,]\d+)?"
_DEGREE, _MINUTE = r"(?:[°º˚]|deg|d)", r"['\x{2032}\x{2019}\x{b4}]"
_ANGLE = (
    rf"(?i)^(?P<before>[a-z]*)\s*(?P<sign>[-+\x{{2212}}]?)\s*(?P<degrees>{_PART})"
    rf"(?:(?:\s*{_DEGREE}\s*|[-:]|\s+)(?P<minutes>{_PART})"
    rf"(?:(?:\s*{_MINUTE}\s*|[-:]|\s+)(?P<seconds>{_PART}))?)?"
    rf"\s*(?P<mark>{_DEGREE}|{_MINUTE}+|[\x22\x{{2033}}\x{{201d}}])?\s*(?P<after>[a-z]*)$"
)


def read_axis(sheet: Sheet, column: str, axis: str) -> tuple[pd.Series, pd.Series]:
    """The coordinate "x" or "y" as signed decimals, and which of its cells cannot be read."""
    cells = sheet.cells[column]
    values = attempt_numbers(cells, sheet.decimal_comma)
    if (rest := values.isna() & cells.notna()).any():
        text = cells[rest].astype("str")
        values = values.mask(rest, _angles(text, axis))
        failed = [word for word in text[values[rest].isna()].unique() if says_no_fix(word)]
        cells = cells.mask(cells.isin(failed))
    unreadable = values.isna() & cells.notna()
    return _with_minutes(sheet, column, checked(sheet, cells, values)), unreadable


def says_no_fix(cell: str) -> bool:
    """Whether a cell's text marks a failed fix, as opposed to a mistyped coordinate."""
    words = [] if re.search(r"\d[.,]\d", cell) else names.words(cell)
    return not names.key(cell) or any(names.is_listed(part, "no_fix") for part in (cell, *words))


def _angles(text: pd.Series, axis: str) -> pd.Series:
    """Text such as "4.97 w" or "36°49'39"N" in degrees, and NaN for any other."""
    text = text.str.replace("\xa0", " ")
    # This "s" is seconds, not south.
    text = text.str.replace(r"(\d) ?m ?([\d.,]+) ?s", "\\1'\\2\"", regex=True)
    found = pc.extract_regex(pa.array(text), _ANGLE)
    parts = pa.table(found.flatten(), [field.name for field in found.type]).to_pandas()
    parts = parts.set_axis(text.index)
    degrees, minutes, seconds = (
        attempt_numbers(parts[part].str.replace(",", ".").replace("", None))
        for part in ("degrees", "minutes", "seconds")
    )
    letter = (parts["before"] + parts["after"]).str.lower()
    _, positive, negative = _COMPASS[axis]
    sound = letter.isin(["", positive, negative, positive[0], negative[0]])
    sound &= (letter != "") | (parts["mark"] != "") | minutes.notna()  # not a mere number
    for whole, part in ((degrees, minutes), (minutes, seconds)):
        sound &= part.isna() | ((whole % 1 == 0) & (part <= 60))
    size = degrees + minutes.fillna(0) / 60 + seconds.fillna(0) / 3600
    below = letter.isin([negative, negative[0]]) | parts["sign"].isin(["-", "\u2212"])
    return size.mask(below, -size).where(sound)


def _with_minutes(sheet: Sheet, column: str, degrees: pd.Series) -> pd.Series:
    """Add minutes and seconds from columns such as "lat_min" and "lat_sec" to whole degrees."""
    axis = re.sub("(degrees?|deg|d)$", "", names.key(column))
    size = None
    for ending, count in (("(minutes?|mins?|m)", 60), ("(seconds?|secs?|s)", 3600)):
        part = next((c for c in sheet.cells if re.fullmatch(axis + ending, names.key(c))), None)
        if not part or not _is_geographic(column) or (degrees % 1 > 0).any():
            break
        size = (degrees.abs() if size is None else size) + numbers(sheet, sheet.cells[part]) / count
        sheet.used.add(part)
    return degrees if size is None else pd.Series(np.copysign(size, degrees))


def _is_geographic(column: str) -> bool:
    return bool(re.search("lon|lng|lat|grad", names.key(column)))


def compass_letters(sheet: Sheet, coordinates: tuple[str, str]) -> dict[str, pd.Series]:
    """For each axis that has a column of compass letters, whether each row's is west or south.

    Such a column is recognised by its name, by coming just after its coordinate, or because both
    axes have one.
    """
    named, unnamed = dict[str, str](), dict[str, str]()
    following = dict(itertools.pairwise(sheet.cells))
    for coordinate, (axis, (role, *directions)) in zip(coordinates, _COMPASS.items(), strict=True):
        letters = "|".join(f"{word}|{word[0]}" for word in directions)
        hints = ("lon", "lng") if axis == "x" else ("lat",)
        for column, cells in sheet.cells.items():
            if cells.dtype != "str" or not cells.iloc[:100].str.isalpha().any():
                continue
            seen = glance(cells).str.lower()
            if names.fills(column, role) and seen.str.fullmatch(f"[ns]?({letters})[ew]?").any():
                named[axis] = column
            elif seen.str.fullmatch(letters).all():
                hinted = any(hint in names.key(column) for hint in hints)
                if following.get(coordinate) == column:
                    hinted |= len(seen) == 1 or _may_change_sign(sheet.cells[coordinate])
                (named if hinted else unnamed).setdefault(axis, column)
            elif axis == "x" and names.fills(column, role):
                reason = "may be Ost or Oeste. Write E or W."
                sheet.refuse(cells, cells.str.upper() == "O", reason)
    found = unnamed | named if len(unnamed | named) == 2 else named
    return {
        axis: labels(sheet.cells[column]).str.contains(
            r"(?i)^[ns]?w" if axis == "x" else r"(?i)^s", regex=True
        )
        for axis, column in found.items()
    }


def _may_change_sign(cells: pd.Series) -> bool:
    """Whether a coordinate comes near 0 or 180 degrees, and so could change its sign."""
    size = attempt_numbers(glance(cells)).abs()
    return not size.between(2, 178).all()


def signed_by_header(values: pd.Series, column: str, other: str, axis: str) -> pd.Series:
    """Negate the values if the column's name says west or south, as in "Longitude (W)"."""
    _, positive, negative = _COMPASS[axis]
    said = set(names.words(column)) - set(names.words(other))
    if not _is_geographic(column) or said & {positive, positive[0]}:
        return values
    return -values if said & {negative, negative[0]} and values.max() > 0 else values


def may_be_nmea(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the numbers fit NMEA's format, in which 3649.65 means 36 degrees 49.65 minutes."""
    x, y = np.abs(x), np.abs(y)
    suits = (x <= 18_000) & (y <= 9_000) & (x % 100 < 60) & (y % 100 < 60)
    # Out of range for degrees, even with the axes swapped.
    beyond = (x > 360) | (y > 180) | ((x > 100) & (y > 100))
    return bool(len(x) and suits.mean() > 0.95 and beyond.mean() > 0.5)


def from_nmea(values: pd.DataFrame) -> pd.DataFrame:
    """Convert NMEA's degrees and minutes (dddmm.mm) to decimal degrees."""
    degrees = np.trunc(values / 100)
    return degrees + (values - 100 * degrees) / 60
