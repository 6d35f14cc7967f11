"""Points from GeoJSON, KML, GeoPackage, shapefiles and WKT, by the optional extra `maps`."""

import io
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import pandas as pd

from movezoo.maps.extra import library
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.formats import frame_sheet, track_id
from movezoo.reading.files.sheet import NotData, Sheet
from movezoo.reading.limits import check_limit, read_whole

MAPS = (".geojson", ".kml", ".kmz", ".gpkg", ".shp")
SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
WKT = r"(?i)(SRID=\d+;)?\s*POINT\s*(Z|M|ZM)?\s*\(.*\)"

# GDAL detects a format from the file's contents. Only these are allowed, since some others would
# make it open further files.
_DRIVERS = ("GeoJSON", "KML", "LIBKML", "GPKG", "ESRI Shapefile")
# Google Earth's display settings, which GDAL returns as columns.
_STYLE = ["altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon", "snippet"]


def read_map(
    stream: IO[bytes], name: str, animal: str, suffix: str, sidecars: dict[str, bytes]
) -> Iterator[Sheet]:
    """Yield each layer that has points. If there are several, its title is its default id."""
    data = read_whole(stream, name)
    if suffix == ".kmz":
        archive = zipfile.ZipFile(io.BytesIO(data))
        inner = next(m for m in archive.namelist() if m.lower().endswith(".kml"))
        data, suffix = read_whole(archive.open(inner), name), ".kml"
    if suffix == ".kml" and (tracks := _timed_tracks(data, name, animal)):
        yield tracks
        return
    pyogrio, layers = _library("pyogrio", name), {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for ending, content in {suffix: data, **sidecars}.items():
            Path(folder, "map" + ending.lower()).write_bytes(content)
        path = Path(folder, "map" + suffix)
        if suffix == ".shp" and not all(path.with_suffix(s).exists() for s in (".shx", ".dbf")):
            raise NotData(f"{name} lacks its .shx or .dbf file. Keep them beside it.")
        for title, shape in pyogrio.list_layers(path):
            info = pyogrio.read_info(path, layer=title)
            if shape and info["driver"] in _DRIVERS:
                check_limit("rows", info["features"], name)
                layers[title] = pyogrio.raw.read(path, layer=title, datetime_as_string=True)
    frames = {title: _frame(layer, name) for title, layer in layers.items()}
    frames = {title: frame for title, frame in frames.items() if frame["geometry x"].count()}
    if not frames:
        raise NotData(f"{name} has no points. Export each fix as a point with its time.")
    for title, frame in frames.items():
        names = (f"{name}/{title}", str(title)) if len(frames) > 1 else (name, animal)
        sheet = frame_sheet(_from_kml(frame) if suffix == ".kml" else frame, *names)
        sheet.crs = layers[title][0]["crs"]
        yield sheet


def wkt_points(cells: pd.Series, name: str) -> tuple[pd.Series, pd.Series, str | None]:
    """Parse WKT such as "POINT (4.5 50.1)" into x, y and the CRS that it names, if any.

    Other text gives NaN.
    """
    systems = cells.str.extract(r"(?i)^SRID=(\d+);")[0].dropna().unique()
    text = cells.str.replace(r"(?i)^SRID=\d+;", "", regex=True).to_numpy(object, na_value=None)
    shapely = _library("shapely", name)
    shapes = shapely.from_wkt(text, on_invalid="ignore")
    shapes[shapely.is_empty(shapes)] = None
    x, y = (pd.Series(axis(shapes), cells.index) for axis in (shapely.get_x, shapely.get_y))
    return x, y, f"EPSG:{systems[0]}" if len(systems) == 1 else None


def _library(module: str, name: str) -> Any:
    try:
        return library(module, name)
    except InputError as error:
        raise NotData(f"{error} Or save it as CSV with columns lon and lat.") from None


def _frame(layer: tuple, name: str) -> pd.DataFrame:
    """A layer's points, and its rows with no shape, which are failed fixes. Lines are left out."""
    meta, _, geometry, fields = layer
    shapely = _library("shapely", name)
    shapes = shapely.from_wkb(geometry, on_invalid="ignore")
    shapes[shapely.is_empty(shapes)] = None
    single = (shapely.get_num_coordinates(shapes) == 1) & (shapely.get_dimensions(shapes) == 0)
    points = shapely.get_geometry(shapes, 0)  # also unwraps a multipoint with one member
    axes = {"geometry x": shapely.get_x(points), "geometry y": shapely.get_y(points)}
    frame = pd.DataFrame(dict(zip(meta["fields"], fields, strict=True)) | axes)
    return frame[single | shapely.is_missing(shapes)]


def _from_kml(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the styling and empty columns that GDAL adds to every KML layer."""
    frame = frame.drop(columns=_STYLE, errors="ignore").replace("", None)
    frame = frame.dropna(axis="columns", how="all")
    return frame if "timestamp" in frame else frame.rename(columns={"begin": "timestamp"})


def _timed_tracks(data: bytes, name: str, animal: str) -> Sheet | None:
    """KML's `gx:Track` elements, of which GDAL gives only the line and not the times."""
    rows = []
    for mark in ElementTree.fromstring(data).iterfind(".//{*}Placemark"):
        title = track_id(mark.findtext("{*}name"), animal)
        for track in mark.iterfind(".//{*}Track"):
            for when, at in zip(track.findall("{*}when"), track.findall("{*}coord"), strict=True):
                lon, lat, *_ = *(at.text or "").split(), None, None
                rows.append({"name": title, "timestamp": when.text, "lon": lon, "lat": lat})
    return frame_sheet(pd.DataFrame(rows), name, animal) if rows else None
