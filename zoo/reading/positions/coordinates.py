"""Read a sheet's positions, and infer their coordinate system: degrees or metres."""

from typing import Any

import numpy as np
import pandas as pd
import pyproj

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.maps import wkt_points
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account
from movezoo.reading.positions import angles
from movezoo.reading.positions.grids import WGS84, UnplacedZone, from_earth_centred, place_in_zones
from movezoo.reading.positions.position_columns import position_columns
from movezoo.reading.positions.precision import ERRORS, marked, read_errors
from movezoo.reading.rows import Content, Rows

# A system is a CRS, or the metres in one unit of a flat local grid, or None while it is unknown.
type System = pyproj.CRS | float | UnplacedZone | None

_FASTEST = 0.03  # degrees a minute: 200 km/h
# Sentinel values that loggers write for a missing coordinate, with either sign.
_DEGREE_CODES = (0, 1, 9, 90, 99, 99.9, 99.99, 99.999, 99.9999, 180)
_GRID_CODES = (0, 1, *(10**digits - 1 for digits in range(1, 10)), 2**15, 2**31, 2**31 - 1)


def read_positions(sheet: Sheet, account: Account, regular: bool) -> Content:
    """Read the coordinates and each fix's error, and mark the rows that have no usable fix."""
    crs = account.options.get("crs", sheet.crs)
    system = _declared(crs)
    x, y = position_columns(sheet, account, not (system is None or is_degrees(system)))
    if "time" not in account.options and not sheet.timed:
        mend = "Name it with --time, or give --time row if rows are evenly spaced."
        if not regular:
            raise sheet.lacks("column of times", mend)
        account.notes.append("Rows with no times were read as evenly spaced; --time names them.")
    sheet.used |= {x, y}
    if x == y:
        xy, unreadable, system = _from_wkt(sheet, x, system)
    else:
        east, bad_x = angles.read_axis(sheet, x, "x")
        north, bad_y = angles.read_axis(sheet, y, "y")
        xy, unreadable = pd.DataFrame({"x": east, "y": north}, copy=False), bad_x | bad_y
        xy, system = _as_labelled(sheet, xy, (x, y), system, str(crs).lower() == "nmea")
        if isinstance(system, float) and names.fills(x, "lon"):
            account.warnings.append(
                f"Column {x!r} is named as a longitude, but --crs had it read as a length. "
                "If it holds degrees, leave --crs out."
            )
    failed = xy["x"].isna() | xy["y"].isna() | _is_sentinel(xy)
    zero = (xy["x"] == 0) & (xy["y"] == 0)
    if is_degrees(system):
        failed |= zero
    errors, error_columns, unclassed = read_errors(sheet, ~failed)
    faults = {
        "unreadable_position": unreadable,
        "failed_fix": failed,
        "marked_as_outlier": marked(sheet),
        "unreadable_class": unclassed,
    }
    if "argos_class" in errors:
        faults["argos_class_z"] = errors["argos_class"] == "Z"
    unused = failed | zero
    columns = {"x": x, "y": y, "error": error_columns}
    reserved = frozenset({"lon", "lat", "too_fast", *ERRORS})
    return Content(xy, ~unused, errors, faults, columns, reserved, system)


def _from_wkt(sheet: Sheet, column: str, system: System) -> tuple[pd.DataFrame, pd.Series, System]:
    cells = sheet.cells[column]
    x, y, crs = wkt_points(cells, sheet.name)
    unreadable = x.isna() & cells.notna()
    unreadable[unreadable] = ~cells[unreadable].map(angles.says_no_fix).astype(bool)
    sheet.tolerate(cells, unreadable, "is not a point in WKT, such as POINT (4.5 50.1).")
    if (system := system or _declared(crs)) is None and _on_globe(x, y)[x.notna()].mean() > 0.9:
        sheet.notes.append(f"{column!r} was read as longitude and latitude; --crs changes that.")
        system = WGS84
    return pd.DataFrame({"x": x, "y": y}), unreadable, system


def _as_labelled(
    sheet: Sheet, xy: pd.DataFrame, columns: tuple[str, str], system: System, nmea: bool
) -> tuple[pd.DataFrame, System]:
    """Apply what the header and the neighbouring columns say of units, signs and zones."""
    (x, y), below = columns, angles.compass_letters(sheet, columns)
    few = xy.iloc[:: len(xy) // 1000 + 1]
    few = (few if few["x"].count() > 100 else xy).dropna().query("x != 0 or y != 0")
    named = any(names.is_listed(word, "lon") for word in names.words(x)) or names.fills(x, "lon")
    if system is None and (named or names.unit(x).startswith(("deg", "rad")) or "°" in x):
        system = WGS84
    if names.unit(x).startswith("rad") and is_degrees(system):
        xy = np.degrees(xy)
    elif nmea or (
        (is_degrees(system) or (system is None and len(below) == 2))
        and angles.may_be_nmea(*few.to_numpy().T)
    ):
        sheet.notes.append(f"{x!r} and {y!r} were read as degrees and minutes run together (NMEA).")
        xy, system = angles.from_nmea(xy), system or WGS84
    elif not is_degrees(system) and not _on_globe(few["x"], few["y"]).mean() > 0.5:
        xy, system = _in_one_unit(xy, columns, system)
        if system in (None, 1.0) and (degrees := from_earth_centred(sheet, xy)) is not None:
            return degrees, WGS84
        return place_in_zones(sheet, xy, columns, system, below.get("y"))
    elif not is_degrees(system):
        xy, system = _in_one_unit(xy, columns, system)
    if system is None or is_degrees(system):
        for axis, column, other in (("x", x, y), ("y", y, x)):
            if axis in below:
                xy[axis] = xy[axis].mask(below[axis], -xy[axis].abs())
            else:
                xy[axis] = angles.signed_by_header(xy[axis], column, other, axis)
    return xy, system


def _in_one_unit(
    xy: pd.DataFrame, columns: tuple[str, str], system: System
) -> tuple[pd.DataFrame, System]:
    """Convert both coordinates to the unit of their CRS or, with no CRS, to the unit of x."""
    units = [names.metres_in(column) for column in columns]
    target: float | None
    if isinstance(system, pyproj.CRS):
        target = system.axis_info[0].unit_conversion_factor
    elif target := units[0] or units[1]:
        system = system or target
    for axis, unit in zip("xy", units, strict=True):
        # The tolerance leaves feet unchanged if the CRS uses a slightly different foot.
        if unit and target and not np.isclose(unit, target, rtol=1e-4):
            xy[axis] = xy[axis] * (unit / target)
    return xy, system


def _on_globe(x: Any, y: Any) -> Any:
    return (x >= -180) & (x <= 360) & (np.abs(y) <= 90)


def _is_sentinel(xy: pd.DataFrame) -> np.ndarray:
    """(rows,) whether a coordinate is a sentinel, such as 0 or -9999, far from all the others."""
    few = xy.iloc[:: len(xy) // 1000 + 1].dropna()
    in_degrees = _on_globe(few["x"], few["y"]).mean() > 0.5
    sizes, least = (_DEGREE_CODES, 0.5) if in_degrees else (_GRID_CODES, 1000)
    coded = np.zeros(len(xy), bool)
    for _, column in xy.items():
        values = column.to_numpy()
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        codes = {c for size in sizes for c in (size, -size) if low <= c <= high}
        if not (marks := {code: mark for code in codes if (mark := values == code).any()}):
            continue
        others = values[~np.logical_or.reduce([np.isnan(values), *marks.values()])]
        if len(others) < 3 or (in_degrees and (others % 1 == 0).all()):
            continue
        reach = max(least, 10 * np.median(np.abs(np.diff(others[:100_000]))))
        for code, mark in marks.items():
            gaps = np.abs(others - code)
            if (np.minimum(gaps, np.abs(gaps - 360)) if in_degrees else gaps).min() > reach:
                coded |= mark
    return coded


def _declared(crs: Any) -> System:
    if crs is None or str(crs).lower() in names.LENGTHS:
        return names.LENGTHS.get(str(crs).lower())
    try:
        system = WGS84 if str(crs).lower() in ("degrees", "nmea") else pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        system = None
    if system is None or not (system.is_geographic or system.is_projected):
        raise InputError(
            f"--crs {crs!r} is not a system of map coordinates. "
            "Give degrees, metres, km, nmea, or a code such as EPSG:32630."
        )
    return system


def is_degrees(system: System) -> bool:
    return isinstance(system, pyproj.CRS) and system.is_geographic


def settle_system(rows: Rows) -> pyproj.CRS | float:
    """Decide the coordinate system of sorted rows, and drop positions that it makes impossible.

    Returns a CRS, or the metres in one unit of a local grid.
    """
    x, y = (rows.table[axis].to_numpy() for axis in "xy")
    zero = (x == 0) & (y == 0)
    on_globe = _on_globe(x, y)
    system = rows.kind or _infer(rows, x, y, on_globe)
    if isinstance(system, UnplacedZone):
        system = 1.0
    if is_degrees(system):
        if on_globe.mean() < 0.5:
            raise InputError(
                f"Columns {rows.columns['x']!r} and {rows.columns['y']!r} are out of range for "
                "longitude and latitude. If they are swapped, give --x and --y. If they are not "
                "decimal degrees, give --crs metres or a code such as EPSG:32630."
            )
        rows.drop(zero, "failed_fix")
        rows.drop(~on_globe[~zero], "impossible_position")
    elif isinstance(system, pyproj.CRS) and on_globe.all() and not zero.all():
        raise InputError(
            f"Columns {rows.columns['x']!r} and {rows.columns['y']!r} are too small for "
            f"{system.name}. --crs says what they are now: give degrees, or metres on a local grid."
        )
    elif zero.any() and not zero.all():
        # On a grid, (0, 0) may be a real place, so it counts as a failed fix only if all the other
        # fixes are far from it.
        reach = np.hypot(x, y)[~zero]
        if reach.min() > 1000 and reach.min() > 10 * np.hypot(x[~zero].std(), y[~zero].std()):
            rows.drop(zero, "failed_fix")
    return system


def _infer(rows: Rows, x: np.ndarray, y: np.ndarray, on_globe: np.ndarray) -> pyproj.CRS | float:
    """Tell degrees from metres by the range of the values and the speed that they imply."""
    columns = f"Columns {rows.columns['x']!r} and {rows.columns['y']!r}"
    length, minutes = np.hypot(np.diff(x), np.diff(y)), np.diff(rows.minutes)
    moved = (length > 0) & (minutes > 0) & ~rows.changes()[1:]
    # Distinct values, since a code for a failed fix, such as 999, may fill many rows.
    beyond = len(pd.unique(x[~on_globe][:10_000] + 1j * y[~on_globe][:10_000]))
    as_metres = f"{columns} were read as metres; --crs changes that."
    step = speed = 0.0
    if (few := np.flatnonzero(moved)[:: len(moved) // 100_000 + 1]).size:
        step, speed = np.median(length[few]), np.median(length[few] / minutes[few])
    if beyond > 0.01 * min(on_globe.sum(), 10_000) + 2 or not on_globe.any():
        # A minute of arc is a nautical mile, so NMEA values read as metres would make the animal
        # implausibly slow.
        if 0 < speed < 1 and step < 2 and angles.may_be_nmea(x, y) and (x != x.round(2)).any():
            raise InputError(
                f"{columns} could be degrees and minutes run together, as in NMEA (--crs nmea), "
                "or metres (--crs metres). Say which."
            )
        rows.account.notes.append(as_metres)
        return 1.0
    starts_at_origin = np.median(np.hypot(x[:3], y[:3])) <= 5 * step
    # Where the unit of time is a guess, a minute may really be an hour.
    if starts_at_origin or speed > _FASTEST * (15 if rows.assumed else 1):
        doubt = rows.assumed and not starts_at_origin
        (rows.account.warnings if doubt else rows.account.notes).append(as_metres)
        return 1.0
    if 0 < step < 0.01:
        rows.account.warnings.append(
            f"{columns} look like longitude and latitude, and were read so. "
            "If they are metres, give --crs metres."
        )
        return WGS84
    raise InputError(
        f"{columns} could be longitude and latitude (--crs degrees) or metres (--crs metres). "
        "Say which."
    )
