"""Read each fix's location error and quality: accuracy, error ellipse, Argos class and DOP."""

import numpy as np
import pandas as pd
import pyproj

from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, labels
from movezoo.reading.files.sheet import Sheet, are_few

ERRORS = (
    *("accuracy", "x_sd", "y_sd", "semi_major", "semi_minor", "orientation"),
    *("argos_class", "hdop", "pdop"),
)

_DEGREE = 111_195.0  # metres
_CLASSES = ("G", "3", "2", "1", "0", "A", "B", "Z")  # best first; G is a GPS fix
_CODES = {"-1": "A", "-2": "B", "-3": "Z", "-9": "Z"}


def read_errors(sheet: Sheet, placed: pd.Series) -> tuple[pd.DataFrame, list[str], pd.Series]:
    """Read the measures in `ERRORS` that the sheet has.

    Returns a table of them, the names of their source columns, and which rows have an unreadable
    Argos class. Only rows that are `placed`, meaning that they have a position, are checked.
    """
    errors: dict[str, pd.Series] = {}
    sources, unclassed = set(), placed & False
    gps = placed & False
    for column in sheet.best("fix_type"):
        gps = labels(sheet.cells[column]).str.contains("gps|fastloc", case=False, na=False)
    for role in ERRORS:
        vague = sheet.best("quality") if role == "argos_class" else []
        for column in sheet.best(role) or next(sheet.known(role), vague):
            if column in sheet.used:
                continue
            if role != "argos_class":
                values = _sizes(sheet, column, role, placed)
            elif (values := _classes(sheet, column, [column] == vague, errors, placed)) is not None:
                unclassed = values.isna() & sheet.cells[column].notna() & placed & ~gps
                reason = "is not an Argos class. Write one of G, 3, 2, 1, 0, A, B and Z."
                sheet.tolerate(sheet.cells[column], unclassed, reason)
            if values is not None:
                errors[role] = values
                sources.add(column)
    if errors.keys() & {"argos_class", "semi_major"} and gps.any():
        blank = pd.Series(None, sheet.cells.index, dtype="str")
        errors["argos_class"] = errors.get("argos_class", blank).mask(gps, "G")
    sheet.used |= sources
    columns = [column for column in sheet.cells if column in sources]
    return pd.DataFrame(errors, sheet.cells.index), columns, unclassed


def _sizes(sheet: Sheet, column: str, role: str, placed: pd.Series) -> pd.Series | None:
    """A column in metres, in degrees for an orientation, or None if it does not hold numbers."""
    cells = sheet.cells[column]
    values = attempt_numbers(cells, sheet.decimal_comma)
    bad = values.isna() & cells.notna() & placed
    if not are_few(bad.sum(), cells.count()):
        sheet.notes.append(f"Column {column!r} is not all numbers, so it gives no fix's error.")
        return None
    sheet.tolerate(cells, bad, "is not a number.")
    if role == "orientation":
        return np.degrees(values) if names.words(column)[-1].startswith("rad") else values
    # Loggers write 0 for "unknown".
    return values.where(values > 0) * (names.metres_in(column) or 1)


def _classes(
    sheet: Sheet, column: str, vague: bool, errors: dict[str, pd.Series], placed: pd.Series
) -> pd.Series | None:
    """Each row's Argos class, or None if the column holds something else.

    Wildlife Computers' tags put a GPS fix's number of satellites among the classes.
    """
    text = labels(sheet.cells[column]).str.upper().replace(_CODES)
    text = text.str.replace(r"^LC? ?([0-3ABZ])$", r"\1", regex=True)
    known, satellites = text.isin(_CLASSES), text.str.fullmatch(r"[4-9]|[12]\d")
    lettered = text.isin(["A", "B"]).any() and text.isin(_CLASSES[1:5]).any()
    if lettered or "semi_major" in errors:
        if (known | satellites).sum() < text[placed].count() / 2:
            return None
        # A few such numbers may be typing errors, and an Argos fix that is a kilometre off must not
        # be treated as a GPS fix.
        if not are_few(satellites.sum(), text.count()):
            sheet.notes.append(f"Counts of satellites in {column!r} were taken to mark GPS fixes.")
            return text.where(known).mask(satellites, "G")
    elif vague or not are_few((~known & text.notna() & placed).sum(), text.count()):
        return None
    return text.where(known)


def deviations_in_metres(
    table: pd.DataFrame, xy: np.ndarray, system: pyproj.CRS | float, sources: list[str]
) -> None:
    """Convert `x_sd` and `y_sd` from the coordinates' unit, given the positions `xy` in metres.

    They are taken to be in metres already if their names among `sources` state a unit, or if
    converting would make them over ten times the 90th percentile of the step lengths.
    """
    stated = any(names.fills(column, "x_sd") and names.metres_in(column) for column in sources)
    if stated or not (axes := table.columns.intersection(["x_sd", "y_sd"])).size or len(xy) < 2:
        return
    if not isinstance(system, pyproj.CRS):
        unit = east = system
    elif system.is_projected:
        unit = east = system.axis_info[0].unit_conversion_factor
    else:
        unit, east = _DEGREE, _DEGREE * np.cos(np.radians(table["y"]))
    longer = np.quantile(np.hypot(*np.diff(xy, axis=0).T), 0.9)
    if table[axes].median().max() * unit <= 10 * longer:
        for name in axes:
            table[name] *= east if name == "x_sd" else unit


def imprecision(table: pd.DataFrame) -> pd.DataFrame:
    """Sort keys, in order of priority, that put the most precise fix first."""
    keys = table[[name for name in ERRORS if name in table and name != "orientation"]]
    if "argos_class" in keys:
        ranks = {name: rank for rank, name in enumerate(_CLASSES)}
        keys = keys.assign(argos_class=keys["argos_class"].map(ranks))
    return keys


def marked(sheet: Sheet) -> pd.Series:
    """Which rows Movebank hides or marks as outliers. A row marked "valid" is not an outlier."""

    def says(role: str, *words: str) -> pd.Series:
        result = pd.Series(False, sheet.cells.index)
        for (column,) in sheet.known(role):
            result |= labels(sheet.cells[column]).str.lower().isin(words)
        return result

    true, false = ("true", "t", "1", "yes"), ("false", "f", "0", "no")
    return says("visible", *false) | (says("outlier", *true) & ~says("valid", *true))
