"""The formats of the extra `maps`."""

import sys
import zipfile

import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks

geopandas = pytest.importorskip("geopandas")


@pytest.fixture
def points(flock):
    shapes = geopandas.points_from_xy(flock["lon"], flock["lat"], crs="EPSG:4326")
    text = flock[["id"]].assign(time=flock["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    return geopandas.GeoDataFrame(text, geometry=shapes)


def kml(marks):
    spaces = 'xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"'
    return f'<?xml version="1.0"?><kml {spaces}><Document>{"".join(marks)}</Document></kml>'


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
def test_a_map_file_brings_its_own_system(flock, points, same, tmp_path, suffix):
    points.to_file(tmp_path / f"flock{suffix}")
    same(tmp_path / f"flock{suffix}")
    with zipfile.ZipFile(tmp_path / "flock.zip", "w") as archive:
        for path in {*tmp_path.iterdir()} - {tmp_path / "flock.zip"}:
            archive.write(path, path.name)
    same(tmp_path / "flock.zip")
    (tmp_path / "grid").mkdir()
    points.to_crs("EPSG:3857").to_file(tmp_path / "grid" / f"flock{suffix}")
    assert read_tracks(tmp_path / "grid").xy == pytest.approx(read_tracks(flock).xy, abs=1e-3)


def test_kml_placemarks_and_tracks(flock, same, write, tmp_path):
    when = "<when>{0.time:%Y-%m-%dT%H:%M:%SZ}</when>"
    mark = f"<Placemark><name>{{0.id}}</name><TimeStamp>{when}</TimeStamp>"
    mark += "<Point><coordinates>{0.lon},{0.lat},0</coordinates></Point></Placemark>"
    same(write(kml(map(mark.format, flock.itertuples())), "points.kml"))
    tracks = [
        f"<Placemark><name>{name}</name><gx:Track>"
        + "".join(map(when.format, fixes.itertuples()))
        + "".join(map("<gx:coord>{0.lon} {0.lat} 0</gx:coord>".format, fixes.itertuples()))
        + "</gx:Track></Placemark>"
        for name, fixes in flock.groupby("id")
    ]
    with zipfile.ZipFile(tmp_path / "tracks.kmz", "w") as archive:
        archive.writestr("doc.kml", kml(tracks))
    same(tmp_path / "tracks.kmz")


def test_wkt_may_name_its_system_and_hold_an_empty_point(flock, points, same):
    text = points.geometry.to_wkt().mask(flock.index == 3, "POINT EMPTY")
    assert same(flock[["id", "time"]].assign(WKT=text), lost=[3])["dropped"] == {"failed_fix": 1}
    grid = flock[["id", "time"]].assign(geom="SRID=3857;" + points.to_crs(3857).geometry.to_wkt())
    assert read_tracks(grid).xy == pytest.approx(read_tracks(flock).xy, abs=1e-3)


def test_what_is_missing_is_named(points, write, tmp_path, monkeypatch):
    points.to_file(tmp_path / "flock.shp")
    (tmp_path / "flock.dbf").unlink()
    with pytest.raises(InputError, match=r"lacks its \.shx or \.dbf"):
        read_tracks(tmp_path / "flock.shp")
    with pytest.raises(InputError, match="has no points"):
        read_tracks(
            write(
                points.set_geometry(points.geometry.to_crs(3857).buffer(9)).to_json(), "a.geojson"
            )
        )
    paths = write(points.to_json(), "b.geojson"), write(points.to_wkt())
    for module in ("pyogrio", "shapely"):
        monkeypatch.setitem(sys.modules, module, None)
    for path in paths:
        with pytest.raises(InputError, match=r"pip install 'movezoo\[maps\]'"):
            read_tracks(path)
