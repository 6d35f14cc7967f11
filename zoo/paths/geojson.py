"""Predictions as GeoJSON, after RFC 7946: WGS84 degrees, and no line across the antimeridian."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyproj

from movezoo.results.csv_text import as_iso

HEAD = b'{"type":"FeatureCollection","generator":"movezoo predict","features":[\n'
MOST_ROWS = 2_000_000
_DECIMALS = 8  # a millimetre


def geojson(table: pd.DataFrame, names: list[str]) -> bytes:
    """Encode predictions as a GeoJSON FeatureCollection.

    It has a line for each burst of each sampled path. For a smoothed path, it has a line for each
    burst and then a point for each row.

    `table` is from `predict`, and `names` are its columns of coordinates.
    """
    to_degrees = pyproj.Transformer.from_crs(table.attrs["crs"], 4326, always_xy=True)
    lon, lat = np.round(to_degrees.transform(*table[names].to_numpy().T), _DECIMALS)
    points = np.c_[((lon + 180) % 360 - 180).round(_DECIMALS), lat]
    table = table.drop(columns=names)
    if table["time"].dtype.kind == "M":
        table["time"] = as_iso(table["time"])

    keys = table[table.columns.intersection(["id", "path", "burst"])]
    firsts = np.flatnonzero((keys != keys.shift()).any(axis=1))
    bounds = np.r_[firsts, len(table)]
    times = table["time"].to_numpy()
    bursts = keys.iloc[firsts].assign(start=times[firsts], end=times[bounds[1:] - 1])
    features = list(_features(bursts, (_line(points[a:b]) for a, b in pairwise(bounds))))
    if "path" not in table:
        features += _features(table, (_point(point) for point in points))
    return HEAD + b",\n".join(features) + b"\n]}\n"


def _features(properties: pd.DataFrame, geometries: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    rows = properties.to_json(orient="records", lines=True, double_precision=6).splitlines()
    encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
    for row, geometry in zip(rows, geometries, strict=True):
        yield f'{{"type":"Feature","properties":{row},"geometry":{encode(geometry)}}}'.encode()


def _point(point: np.ndarray) -> dict[str, Any]:
    return {"type": "Point", "coordinates": point.tolist()}


def _line(points: np.ndarray) -> dict[str, Any]:
    """A line geometry from (point, 2) degrees, split where it crosses the antimeridian.

    Each leg takes the shorter way round the globe.
    """
    parts = [part.tolist() for part in np.split(points, 1 + _crossings(points))]
    for before, after in pairwise(parts):
        (lon, lat), (next_lon, next_lat) = before[-1], after[0]
        edge = 180.0 if lon > next_lon else -180.0
        lat = round(lat + (next_lat - lat) * (edge - lon) / (next_lon + 2 * edge - lon), _DECIMALS)
        before.append([edge, lat])
        after.insert(0, [-edge, lat])
    parts = [part for part in parts if any(point != part[0] for point in part)]
    if len(parts) > 1:
        return {"type": "MultiLineString", "coordinates": parts}
    return {"type": "LineString", "coordinates": parts[0]} if parts else _point(points[0])


def _crossings(points: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.abs(np.diff(points[:, 0])) > 180)
