"""Metres on the plane, against geodesics on the ellipsoid."""

import numpy as np
import pandas as pd
import pyproj
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import on_map
from movezoo.reading.positions.ground import Ground
from movezoo.reading.positions.projection import project
from movezoo.reading.rounding import rounding
from movezoo.reading.tracks import read_tracks

GEOD = pyproj.Geod(ellps="WGS84")


def trip(lon, lat, metres, points=200):
    """A loop from a nest out to `metres` away and back, after many fixes near the nest."""
    turn = np.r_[np.linspace(0, 0.01, points), np.linspace(0.02, np.pi - 0.01, points)]
    start = np.ones_like(turn)
    lon, lat, _ = GEOD.fwd(lon * start, lat * start, np.degrees(turn), metres * np.sin(turn))
    time = pd.date_range("2022-01-01", periods=len(turn), freq="6h")
    return pd.DataFrame({"time": time, "lon": lon, "lat": lat})


def worst_error(tracks, table):
    lon, lat = table["lon"].to_numpy(), table["lat"].to_numpy()
    true = GEOD.inv(lon[:-1], lat[:-1], lon[1:], lat[1:])[2]
    return np.abs(np.hypot(*np.diff(tracks.xy, axis=0).T) / true - 1).max()


@pytest.mark.parametrize(
    ("lon", "lat", "metres", "within"),
    [
        (-4.97, 36.85, 300, 1e-5),
        (179.9, -54.5, 3e6, 0.01),
        (-0.1, 51, 1e5, 1e-3),
        (9, 88, 1e6, 0.01),
    ],
)
def test_distances_are_true(lon, lat, metres, within):
    table = trip(lon, lat, metres)
    for spelling in (table, table.assign(lon=table["lon"] % 360)):
        tracks = read_tracks(spelling)
        assert worst_error(tracks, table) < within
        assert "local" not in tracks.record["projection"]


@pytest.mark.parametrize(("lon", "lat"), [(158.9, -54.5), (-20, 64), (100, 0)])
def test_steps_have_their_true_lengths_where_one_map_distorts_them(lon, lat):
    table = trip(lon, lat, 7e6)
    tracks, flat = read_tracks(table), read_tracks(table, keep="flat-map")
    assert worst_error(tracks, table) < 1e-5 < 0.05 < worst_error(flat, table)
    assert not tracks.record["warnings"]
    assert "true length" in tracks.record["notes"][-1]
    np.testing.assert_allclose(on_map(tracks), flat.xy, atol=1e-6)

    lon, lat = table["lon"].to_numpy(), table["lat"].to_numpy()
    leaving, back, _ = GEOD.inv(lon[:-1], lat[:-1], lon[1:], lat[1:])
    true = np.exp(1j * np.radians(back[:-1] + 180 - leaving[1:]))
    moves = np.diff(tracks.xy @ [1, 1j])
    assert np.abs(np.angle(moves[1:] / moves[:-1] / true)).max() < 0.02


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:32618", "EPSG:2263"])  # the last is in feet
def test_a_projected_system_becomes_true_metres(crs):
    table = trip(-73.9, 40.8, 5000)
    to_grid = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    x, y = to_grid.transform(table["lon"], table["lat"])
    tracks = read_tracks(table[["time"]].assign(x=x, y=y), crs=crs)
    assert worst_error(tracks, table) < 1e-4
    np.testing.assert_array_equal(tracks.table["x"], x)


def walk(step, origin=(0, 0), time=None):
    xy = np.random.default_rng(0).normal(0, step, (100, 2)).cumsum(axis=0)
    x, y = ((xy - xy[0]).round(4) + origin).T
    time = pd.date_range("2022-01-01", periods=100, freq="5min") if time is None else time
    return pd.DataFrame({"time": time, "x": x, "y": y})


def test_the_origin_of_metres_changes_nothing():
    first = read_tracks(walk(3))
    assert first.record["fixes"] == 100
    for origin in ((20, 30), (-123.45678, 0.3), (769_928.123, 4_992_847.456)):
        other = read_tracks(walk(3, origin))
        np.testing.assert_allclose(other.xy, first.xy, atol=1e-8)
        assert other.scales == pytest.approx(first.scales)
    assert first.scales.rounding == pytest.approx(1e-4 / 12**0.5)


def test_zero_is_a_failed_fix_on_a_distant_grid():
    table = walk(3, (769_928, 4_992_847))
    table.loc[5, ["x", "y"]] = 0
    assert read_tracks(table).record["dropped"] == {"failed_fix": 1}


@pytest.mark.parametrize("time", [None, np.arange(100)])
def test_degrees_called_x_and_y_are_not_metres(time):
    table = walk(0.001, (12, 45), time)
    table.loc[[0, 7], ["x", "y"]] = 0
    table.loc[20:30, ["x", "y"]] = 999
    tracks = read_tracks(table)
    assert tracks.scales.distance == pytest.approx(110, rel=0.2)
    assert (tracks.record["fixes"], "lon" in tracks.table) == (87, True)


def test_units_that_could_be_either_must_be_named():
    table = walk(0.5, (150, -50), pd.date_range("2022-01-01", periods=100))
    with pytest.raises(InputError, match=r"--crs degrees.*--crs metres"):
        read_tracks(table)
    distance = read_tracks(table, crs="metres").scales.distance
    in_km = table.rename(columns={"x": "x (km)", "y": "y (km)"})
    assert read_tracks(in_km).scales.distance == pytest.approx(1000 * distance)
    assert read_tracks(table, crs="degrees").scales.distance > 50_000 * distance


def test_metres_called_lon_and_lat_are_refused():
    table = walk(3, (769_928, 4_992_847)).rename(columns={"x": "lon", "y": "lat"})
    with pytest.raises(InputError, match="--crs metres"):
        read_tracks(table)
    assert "x" in read_tracks(table, crs="metres").table


def test_compass_letters(write):
    path = write("time,lon,lat\n2022-01-01,4.97° W,36.85N\n2022-01-02,W4.98,S 0.5\n")
    assert read_tracks(path).table[["lon", "lat"]].to_numpy().tolist() == [
        [-4.97, 36.85],
        [-4.98, -0.5],
    ]


@pytest.mark.parametrize("grid", [1e-6, 0.01, 0.25, 1, 5, 100, 2**-20])
def test_rounding_is_found_whatever_the_origin(grid):
    values = np.random.default_rng(0).normal(0, 30, 2000).cumsum()
    assert rounding(values) == 0
    assert rounding(values.round() * grid + 12.3456789) == pytest.approx(grid / 12**0.5, rel=1e-3)


def test_a_few_finer_values_do_not_hide_the_rounding():
    values = np.random.default_rng(0).normal(0, 30, 2000).round()
    values[::100] += 0.123
    assert rounding(values) == pytest.approx(12**-0.5)


@pytest.mark.parametrize(("middle", "width"), [(-5, 0), (-5, 0.3), (-5, 20), (180, 0.3)])
def test_many_fixes_land_where_proj_puts_them(middle, width):
    east, north = np.random.default_rng(0).uniform(-width, width, (2, 120_000))
    lon, lat = (middle + east + 180) % 360 - 180, 37 + north
    plane = project(lon, lat, pyproj.CRS("EPSG:4326"), Ground(lon, lat, True))
    exact = np.column_stack(pyproj.Proj(plane.projection["proj"])(lon, lat))
    np.testing.assert_allclose(plane.xy, exact, rtol=0, atol=2e-5)


def test_long_steps_are_found_without_measuring_the_short_ones():
    lon, lat = np.random.default_rng(0).normal(0, 7e-4, (2, 500)).cumsum(axis=1) + np.c_[[180, 60]]
    lon = (lon + 180) % 360 - 180
    true = GEOD.inv(lon[:-1], lat[:-1], lon[1:], lat[1:])[2]
    ends, metres = Ground(lon, lat, True).steps_over(100)
    assert ends.tolist() == (1 + np.flatnonzero(true > 100)).tolist()
    np.testing.assert_allclose(metres, true[true > 100], rtol=1e-6)
