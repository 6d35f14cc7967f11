"""Readers for Parquet, Excel, GPX and DataFrames, and the table of readers by file suffix."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import gpxpy
import pandas as pd
import pyarrow.parquet

from movezoo.models.parts.errors import InputError
from movezoo.reading.files.delimited import open_text, read_delimited
from movezoo.reading.files.header import HEAD, find_header
from movezoo.reading.files.sheet import NotData, Sheet, make_sheet
from movezoo.reading.limits import check_limit, read_whole
from movezoo.reading.names import is_listed


def frame_sheet(frame: Any, name: str, animal: str) -> Sheet:
    """A sheet from a DataFrame or a GeoDataFrame of points.

    An index that has a name or holds times becomes a column.
    """
    crs = None
    if hasattr(type(frame), "crs") and frame.active_geometry_name:
        points, crs = frame.geometry, frame.crs
        if not points.geom_type.dropna().eq("Point").all():
            raise InputError(f"{name} has shapes that are not points. Give one point a row.")
        frame = pd.DataFrame(frame.drop(columns=points.name))
        frame.insert(0, "geometry x", points.x)
        frame.insert(1, "geometry y", points.y)
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    sheet = make_sheet(name, animal, frame.columns, frame)
    sheet.crs, sheet.blank[:] = crs, False
    return sheet


def read_parquet(
    stream: IO[bytes], name: str, animal: str, options: Mapping[str, Any]
) -> Iterator[Sheet]:
    file = pyarrow.parquet.ParquetFile(stream)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_limit("bytes once unpacked", sum(group.total_byte_size for group in groups), name)
    check_limit("rows", file.metadata.num_rows, name)
    check_limit("columns", file.metadata.num_columns, name)
    wanted = [field.name for field in file.schema_arrow if "binary" not in str(field.type)]
    yield frame_sheet(file.read(wanted).to_pandas(), name, animal)


def read_workbook(
    stream: IO[bytes], name: str, animal: str, options: Mapping[str, Any]
) -> Iterator[Sheet]:
    """Yield each worksheet that has a header. If there are several, its title is its default id."""
    with zipfile.ZipFile(stream) as archive:
        check_limit("bytes once unpacked", sum(m.file_size for m in archive.infolist()), name)
    # The Excel reader warns of styles and other features that are not needed.
    with warnings.catch_warnings(action="ignore"):
        book = pd.read_excel(
            stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    book = {title: cells.map(_cell_text) for title, cells in book.items() if len(cells)}
    for title, cells in book.items():
        if found := find_header(cells.head(HEAD).to_numpy().tolist(), options):
            names = (f"{name}/{title}", str(title)) if len(book) > 1 else (name, animal)
            sheet = make_sheet(*names, cells.iloc[found[0]], cells.iloc[found[0] + 1 :])
            sheet.titles = [" ".join(row) for row in cells.iloc[: found[0]].to_numpy()]
            yield sheet


def _cell_text(value: Any) -> str:
    text = str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def read_gpx(
    stream: IO[bytes], name: str, animal: str, options: Mapping[str, Any]
) -> Iterator[Sheet]:
    """Yield one sheet with the points of every GPX track or, if there are none, the waypoints."""
    gpx = gpxpy.parse(open_text(io.BytesIO(read_whole(stream, name)), options).read())
    points: list[tuple[str, int, Any]] = [
        (track_id(track.name, animal), number, point)
        for number, track in enumerate(gpx.tracks, 1)
        for point in track.walk(only_points=True)  # type: ignore[call-overload]
    ] or [(animal, 1, point) for point in gpx.waypoints]
    if not points:
        raise NotData(f"{name} has no track points or waypoints. Export the track again.")
    frame = pd.DataFrame(
        {
            "trk/name": track,
            "track": f"{track} {number}",
            "trkpt/time": point.time and point.time.isoformat(),
            "trkpt/@lon": point.longitude,
            "trkpt/@lat": point.latitude,
            "hdop": point.horizontal_dilution,
            "pdop": point.position_dilution,
            "elevation": point.elevation,
        }
        for track, number, point in points
    )
    if frame["track"].nunique() == frame["trk/name"].nunique():
        del frame["track"]  # it is only needed to tell apart tracks of one name
    yield frame_sheet(frame.dropna(axis="columns", how="all"), name, animal)


def track_id(title: str | None, animal: str) -> str:
    """A track's title as its id, or `animal` if it has none or only a device's default title."""
    default = is_listed(re.sub(r"(?s)[\d:].*", "", title or ""), "default_track")
    return title if title and not default else animal


FORMATS: dict[str, Callable[[IO[bytes], str, str, Mapping[str, Any]], Iterator[Sheet]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".gpx": read_gpx,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
}
