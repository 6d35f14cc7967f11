"""Positions in UTM zones or Earth-centred (ECEF) axes, recognised from neighbouring columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.numbers import attempt_numbers, glance, labels
from movezoo.reading.files.sheet import Sheet

WGS84 = pyproj.CRS("EPSG:4326")
_ZONE = r"(?i)^(?:UTM)?\s*(?:zone)?\s*0?([1-9]|[1-5]\d|60)\s*([C-X]|north|south)?$"
_IN_HEADER = r"(?i)(?:UTM|zone)[\s_]*(?:zone)?[\s_]*(\d\d?[C-X]?)(?![a-z\d])"
_JUMP = 10  # a step over this many times the usual length is a discontinuity between zones


class UnplacedZone(NamedTuple):
    """A UTM zone whose hemisphere is unknown. It is read as a flat grid in metres."""

    number: int


def place_in_zones(
    sheet: Sheet, xy: pd.DataFrame, columns: tuple[str, str], system: Any, south: pd.Series | None
) -> tuple[pd.DataFrame, Any]:
    """Apply the UTM zone that a column or a header gives. Returns the positions and their system.

    Positions from several zones are converted to degrees.
    """
    found = _zones(sheet, columns[0])
    given = system.utm_zone if isinstance(system, pyproj.CRS) else None
    if found is None or not (given or system in (None, 1.0)) or not 1e5 < xy["x"].median() < 9e5:
        return xy, system
    number, letter, sure = found
    seen = xy.notna().all(axis="columns") & (xy["x"] > 0)
    if not number[seen].count():
        return xy, system
    number = number.where(seen).ffill().bfill()
    # "S" is ambiguous: it may mean south, or latitude band S, which is in the north.
    southern = letter.isin([*"CDEFGHJKLM", "SOUTH"]).where(letter.notna() & (letter != "S"))
    if south is not None or given:
        southern = southern.fillna(south if south is not None else str(given).endswith("S"))
    southern = southern.astype(float).ffill().bfill()
    if number.nunique() == 1 and southern.nunique() <= 1:
        if given or not sure:
            return xy, system
        zone = int(number.iloc[0])
        if southern.isna().all():
            return xy, UnplacedZone(zone)
        return xy, _utm(zone, bool(southern.iloc[0]))

    crosses = ((number + 100 * southern.fillna(0))[seen].diff() != 0).to_numpy()[1:]
    steps = np.hypot(*np.diff(xy[seen].to_numpy(), axis=0).T)
    reach = _JUMP * np.quantile(steps[~crosses], 0.9) if not crosses.all() else 0
    if np.median(steps[crosses]) <= (reach if sure else max(reach, 1e5)):
        return xy, system  # already on one grid, or the column is not a UTM zone
    if southern.notna().all():
        return _degrees(xy, number, southern), WGS84
    readings = [_degrees(xy, number, pd.Series(side, xy.index)) for side in (0.0, 1.0)]
    jumps = [np.median(_metres(reading[seen])[crosses]) for reading in readings]
    if sum(jump <= reach for jump in jumps) != 1:
        zone = int(number.iloc[0])
        raise InputError(
            f"{sheet.name} has eastings from several UTM zones, and does not show which side of "
            f"the equator they are on. Give the first one's code: --crs EPSG:326{zone:02} in the "
            f"north, or --crs EPSG:327{zone:02} in the south."
        )
    sheet.notes.append(
        "Eastings from several UTM zones were put in the hemisphere where they join."
    )
    return readings[int(np.nanargmin(jumps))], WGS84


def _zones(sheet: Sheet, easting: str) -> tuple[pd.Series, pd.Series, bool] | None:
    """Each row's zone number and letter, and whether they are certainly UTM. None if absent."""
    zones = pd.Series(easting, sheet.cells.index[:1]).str.extract(_IN_HEADER)[0]
    sure = bool(zones.count())
    for (column,) in sheet.known("utm_zone"):
        if glance(labels(sheet.cells[column])).str.match(_ZONE).mean() > 0.5:
            zones, sure = labels(sheet.cells[column]), len(names.key(column)) > len("zone")
            break
    if not zones.count():
        return None
    codes, distinct = pd.factorize(zones.reindex(sheet.cells.index))
    parts = distinct.str.upper().str.extract(_ZONE).reindex(codes).set_axis(sheet.cells.index)
    letter = parts[1]
    for column in sheet.best("utm_band"):
        letter = letter.fillna(labels(sheet.cells[column]).str.upper())
    return parts[0].astype(float), letter, sure or bool(letter.count())


def _utm(zone: int, south: bool) -> pyproj.CRS:
    return pyproj.CRS.from_epsg((32_700 if south else 32_600) + zone)


def _degrees(xy: pd.DataFrame, number: pd.Series, southern: pd.Series) -> pd.DataFrame:
    result = xy.to_numpy(copy=True)
    for (zone, south), rows in xy.groupby([number, southern]).indices.items():
        to_degrees = pyproj.Transformer.from_crs(_utm(int(zone), south), WGS84, always_xy=True)
        result[rows] = np.column_stack(to_degrees.transform(*result[rows].T))
    sound = np.isfinite(result) & (xy[["x"]].to_numpy() > 0)
    return pd.DataFrame(np.where(sound, result, np.nan), xy.index, xy.columns)


def _metres(degrees: pd.DataFrame) -> np.ndarray:
    lon, lat = degrees.to_numpy().T
    return pyproj.Geod(ellps="WGS84").inv(lon[:-1], lat[:-1], lon[1:], lat[1:])[2]


def from_earth_centred(sheet: Sheet, xy: pd.DataFrame) -> pd.DataFrame | None:
    """Longitude and latitude if `xy` and a column z are Earth-centred coordinates, else None."""
    if not (third := sheet.best("z")):
        return None
    z = attempt_numbers(sheet.cells[third[0]], sheet.decimal_comma)
    radius = np.sqrt(xy["x"] ** 2 + xy["y"] ** 2 + z**2)
    on_a_grid = z.abs().median() < 9e3 and 1e5 < xy["x"].median() < 9e5  # z is a height
    if on_a_grid or not 6.35e6 < radius[radius > 0].median() < 6.39e6:
        return None
    to_degrees = pyproj.Transformer.from_crs("EPSG:4978", "EPSG:4979", always_xy=True)
    lon, lat, _ = to_degrees.transform(xy["x"].to_numpy(), xy["y"].to_numpy(), z.to_numpy())
    sheet.used.update(third)
    sheet.notes.append("X, Y and Z were read as distances from the centre of the Earth (ECEF).")
    return pd.DataFrame({"x": lon, "y": lat}, xy.index).where(radius > 6e6, axis="index")
