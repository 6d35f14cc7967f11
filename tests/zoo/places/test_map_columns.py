"""Columns from rasters and vector layers, against values worked out from the files' geometry."""

import sys

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from map_files import write_layer, write_raster

from movezoo import InputError, read_tracks


def fixes(x, y, names=("x", "y"), **options):
    time = pd.date_range("2024-05-01", periods=len(x), freq="6h")
    table = pd.DataFrame({"id": "a", "time": time, names[0]: x, names[1]: y})
    return read_tracks(table, keep="all", **options)


@pytest.mark.parametrize("driver", ["GTiff", "HFA"])
def test_a_raster_in_another_system_gives_each_fix_its_cell(driver, tmp_path):
    rng = np.random.default_rng(0)
    bands = rng.integers(0, 1000, (2, 700, 1100)).astype("int16")  # several windows
    row, column = rng.integers(0, 700, 300), rng.integers(0, 1100, 300)
    east, north = 400_000 + 10 * (column + 0.5), 4_200_000 - 10 * (row + 0.5)
    lon, lat = pyproj.Transformer.from_crs(32612, 4326, always_xy=True).transform(east, north)
    bands[1, row[:3], column[:3]] = -9
    path = tmp_path / "My land.img"
    write_raster(path, bands, (400_000, 4_200_000), 10, 32612, driver=driver, nodata=-9)
    tracks = fixes(lon, lat, ("lon", "lat"), raster=f"height,cover={path}")
    np.testing.assert_array_equal(tracks.table["height"], bands[0, row, column])
    np.testing.assert_array_equal(tracks.table["cover"][3:], bands[1, row, column][3:])
    assert tracks.table["cover"][:3].isna().all()
    assert "no data under 3 of the 300 fixes, for 'cover'" in tracks.record["warnings"][-1]
    assert str(tmp_path) not in str(tracks.record)


def test_columns_take_the_names_of_bands_or_of_the_file(tmp_path):
    paths = [tmp_path / name for name in ("Sea temp.tif", "two.tif", "time.tif")]
    for path, count in zip(paths, (1, 2, 1), strict=True):
        write_raster(path, np.full((count, 4, 4), 7, "uint8"), (0, 4000), 1000)
    with rasterio.open(paths[1], "r+") as raster:
        raster.set_band_description(1, "=Tree <cover>")
        raster.scales, raster.offsets = (0.5, 1), (10, 0)
    table = fixes([500, 1500, 2500], [500, 900, 3100], raster=paths, crs="metres").table
    assert table.iloc[0, -4:].to_dict() == {
        "sea_temp": 7,
        "tree_cover": 13.5,
        "two_2": 7,
        "time_map": 7,
    }


def test_longitudes_meet_across_the_antimeridian(tmp_path):
    write_raster(tmp_path / "sea.tif", np.arange(360.0)[None, None], (0, 0.5), 1, 4326)
    write_layer(tmp_path / "park.gpkg", [shapely.box(179, -1, 181, 1)], 4326)
    maps = {"raster": tmp_path / "sea.tif", "layer": tmp_path / "park.gpkg"}
    table = fixes([178.5, 179.5, -179.5, -178.5], [0.1] * 4, ("lon", "lat"), **maps).table
    assert table["sea"].tolist() == [178, 179, 180, 181]
    assert table["park_inside"].tolist() == [0, 1, 1, 0]
    np.testing.assert_allclose(table["park_distance"], [55_660, 0, 0, 55_660], rtol=1e-3)


def test_a_layer_gives_distances_and_labels(tmp_path):
    wood = shapely.box(1000, 1000, 2000, 2000).difference(shapely.box(1400, 1400, 1600, 1600))
    shapes = [wood, shapely.LineString([(3000, 0), (3000, 9000)]), shapely.Point(1000, 5000)]
    write_layer(tmp_path / "farm.geojson", shapes, None, kind=["=wood", "road", "well"])
    x, y = [1100, 1500, 700, 2900, 1030], [1100, 1520, 600, 7000, 5040]
    table = fixes(x, y, layer=tmp_path / "farm.geojson", crs="metres").table
    np.testing.assert_allclose(table["farm_distance"], [0, 80, 500, 100, 50])
    assert table["farm_inside"].tolist() == [1, 0, 0, 0, 0]
    assert table["farm_kind"].tolist() == ["=wood", *["(none)"] * 4]


def test_maps_that_cannot_be_used_get_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster("far.tif", np.ones((2, 4, 4)), (10, 10), 1, 4326)
    write_raster("bare.tif", np.ones((1, 4, 4)), (0, 50), 1)
    (tmp_path / "text.tif").write_text("not a map")
    for name in ("a", "b"):
        write_layer("both.gpkg", [shapely.Point(1, 42)], 4326, layer=name)
    places = [1.0, 1.01, 1.02], [42.0, 42.01, 42.0], ("lon", "lat")
    for options, message in [
        ({"raster": "far.tif"}, "no data under any fix"),
        ({"raster": "bare.tif"}, "has no CRS"),
        ({"raster": "one=far.tif"}, "1 name.* 2 band"),
        ({"raster": "text.tif"}, "not a raster"),
        ({"raster": "absent.tif"}, "does not exist"),
        ({"layer": "text.tif"}, "has no points, lines or polygons"),
        ({"layer": "both.gpkg"}, "has the layers 'a', 'b'"),
    ]:
        with pytest.raises(InputError, match=message):
            fixes(*places, **options)
    assert fixes(*places, layer="b=both.gpkg").table["b_distance"][0] < 1e-3
    with pytest.raises(InputError, match="the tracks have no CRS"):
        fixes([1000, 1500, 1900], [700, 800, 990], raster="far.tif", crs="metres")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(InputError, match=r"pip install 'movezoo\[maps\]'"):
        fixes(*places, raster="far.tif")
