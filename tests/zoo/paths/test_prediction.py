import io
import json
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from dense_tracks import Dense
from matplotlib.text import Text
from moving import exact, moving_fit, tracks_at, two_animals
from synthetic_fit import fit_of, synthetic_fit

from movezoo import InputError, load, plots, predict, read_tracks
from movezoo.cli.app import main
from movezoo.paths.geojson import geojson
from movezoo.results.export import without_locations
from movezoo.results.fit import Fit

pytestmark = pytest.mark.filterwarnings("error")
GEOD = pyproj.Geod(ellps="WGS84")


def flight(lon, lat, heading, count=30, metres=600.0):
    """A fix a minute along a geodesic, and the heading at each."""
    along = metres * np.arange(count)
    lon, lat, back = GEOD.fwd(*np.broadcast_arrays(lon, lat, heading, along))
    time = pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(np.arange(count), "min")
    return pd.DataFrame({"id": "a", "time": time, "lon": lon, "lat": lat}), np.radians(back + 180)


def test_velocity_and_distance_are_true_where_the_map_is_turned_and_stretched():
    (west, a), (east, b) = flight(-50, 60, 30), flight(40, 70, 100)
    fit = exact(read_tracks(pd.concat([west, east.assign(id="b")])), 1e4, 100.0)
    found, heading = predict(fit), np.r_[a, b]
    expected = 600 * np.c_[np.sin(heading), np.cos(heading)]
    np.testing.assert_allclose(found[["velocity_east", "velocity_north"]], expected, atol=0.5)
    np.testing.assert_allclose(predict(fit, distance=True)["distance"], 29 * 600, rtol=1e-5)


@pytest.mark.parametrize("system", ["east of 180", "west of 180", "EPSG:32601", "EPSG:4807", "km"])
def test_positions_come_back_in_the_users_coordinates(system):
    table, options = flight(179.9, -50, 80)[0], {"crs": system}
    if "180" in system:
        table["lon"], options = table["lon"] % 360 if "east" in system else table["lon"], {}
    elif system == "km":
        table = table[["id", "time"]].assign(x=7 + table.index / 2, y=table["lat"])
    else:
        table = table if system == "EPSG:32601" else flight(3, 47, 80)[0]
        moved = pyproj.Transformer.from_crs(4326, system, always_xy=True)
        x, y = moved.transform(table["lon"], table["lat"])
        table = table[["id", "time"]].assign(x=x, y=y)
    fit = exact(read_tracks(table, **options))
    found = predict(fit)
    pd.testing.assert_frame_equal(found.iloc[:, :4], fit.states.iloc[:, :4], rtol=1e-8, atol=0)
    assert (found.attrs["crs"] is None) == (system == "km")


def test_gaps_stay_blank_and_paths_are_sorted_by_animal():
    found = predict(two_animals(), every=10, paths=2)
    minutes = found["time"].dt.hour * 60 + found["time"].dt.minute
    assert minutes.tolist() == [0, 10, 20, 30, 40, 640, 650, 660] * 2 + [10, 20] * 2
    assert found["burst"].tolist() == ([0] * 5 + [1] * 3) * 2 + [2] * 4
    assert found["path"].tolist() == [1] * 8 + [2] * 8 + [1, 1, 2, 2]
    found = predict(two_animals(), every=30, distance=True)
    minutes = found["time"].dt.hour * 60 + found["time"].dt.minute
    assert list(zip(minutes, found["minutes"], strict=True)) == [
        (0, 30),
        (30, 10),
        (640, 20),
        (3, 20),
    ]


def test_distances_do_not_depend_on_how_the_work_is_cut(monkeypatch):
    whole = predict(two_animals(), distance=True, paths=64).groupby("id")["distance"]
    monkeypatch.setattr("movezoo.paths.distance._PIECE", 4)
    parts = predict(two_animals(), distance=True, paths=64).groupby("id")["distance"]
    assert (abs(whole.mean() - parts.mean()) < 0.6 * whole.std()).all()


def test_a_distance_that_the_data_cannot_support_says_so(capsys):
    data = read_tracks(flight(0, 9, 0, count=3)[0])
    for tau in (0.1, 0.3):
        predict(exact(data, tau), distance=True, paths=1)
        assert ("Do not report" in capsys.readouterr().err) == (tau == 0.1)


def test_distances_carry_the_doubt_about_the_parameters():
    data = read_tracks(flight(0, 9, 0, count=3)[0])
    brief, long = (predict(exact(data, tau, 1e6), distance=True) for tau in (0.3, 3.0))
    fit = exact(data, 1.0, 1e6)
    draws = [exact(data, tau, 1e6).tree["movement"].to_dataset() for tau in (0.3, 3.0)]
    assert predict(fit, distance=True)["distance"].item() < brief["distance"].item()
    fit.tree["movement_draws"] = xr.concat(draws, "sample")
    paths = predict(fit, distance=True, paths=128)["distance"].to_numpy()
    for own, alone in zip((paths[::2], paths[1::2]), (brief, long), strict=True):
        assert own.mean() == pytest.approx(alone["distance"].item(), rel=0.25)
    assert paths[::2].mean() > 2 * paths[1::2].mean()


def test_a_tau_that_may_be_zero_gives_only_a_lower_limit_to_the_distance_in_its_state():
    data = tracks_at(np.arange(21.0), 100 * np.arange(42.0).reshape(21, 2))
    samples = np.tile(1 + (np.arange(21) > 10), (4, 1))
    fit = moving_fit(data, [5.0, 5.0], [100.0, 100.0], np.eye(2), samples)
    bounded = predict(fit, distance=True, every=10)
    fit.parameters.loc[0, ["parameter", "state", "lower"]] = "tau", 2, 0.0
    found = predict(fit, distance=True, every=10)
    pd.testing.assert_frame_equal(found[:1], bounded[:1])
    assert np.isnan(found["distance"][1]) and found["upper"][1] == np.inf
    assert found["lower"][1] == pytest.approx(bounded["lower"][1], rel=0.05)


def test_times_that_are_numbers_keep_their_unit():
    table = pd.DataFrame({"time": [0.3, 0.45, 0.5, 0.7], "x": [5000, 5010, 5030, 5035], "y": 900})
    found = predict(exact(read_tracks(table, time_unit="h", crs="metres")), every=6)
    assert found["time"].tolist() == [0.3, 0.4, 0.5, 0.6, 0.7]
    np.testing.assert_allclose(found["x"][::2], [5000, 5030, 5035], atol=1e-4)


def test_a_fit_stored_in_the_first_format_predicts():
    stored = Path(__file__).parents[1] / "stored" / "format_1.nc"
    found, fit = predict(stored), load(stored)
    pd.testing.assert_frame_equal(found[["id", "time"]], fit.states[["id", "time"]])
    error = float(fit.tree["estimate"]["error"])
    assert found["sd_east"].median() < error
    assert 0 < (found["x"] - fit.states["x"]).std() < error


def test_lines_are_cut_at_the_antimeridian():
    lon = [179, 181, 182, 178, 359, 1, 179, 180, 5]
    table = pd.DataFrame({"id": "a", "path": 1, "time": range(9), "lon": lon, "lat": range(9)})
    table["burst"], table.attrs["crs"] = [0, 0, 0, 0, 1, 1, 2, 2, 3], "EPSG:4326"
    features = json.loads(geojson(table, ["lon", "lat"]))["features"]
    assert [each["geometry"]["coordinates"] for each in features] == [
        [
            [[179, 0], [180, 0.5]],
            [[-180, 0.5], [-179, 1], [-178, 2], [-180, 2.5]],
            [[180, 2.5], [178, 3]],
        ],
        [[-1, 4], [1, 5]],
        [[179, 6], [180, 7]],
        [5, 8],
    ]
    assert features[1]["properties"] == {"id": "a", "path": 1, "burst": 1, "start": 4, "end": 5}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on a fit, and give its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(fit: Fit, arguments):
        monkeypatch.setattr("movezoo.paths.prediction.load", {Path("fit"): fit}.get)
        monkeypatch.setattr(sys, "argv", ["movezoo", "predict", "fit", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


def test_the_command_replaces_its_own_files_and_no_others(run, tmp_path):
    fit = two_animals()
    fit.tree.attrs["summary"] = json.dumps(fit.summary | {"state_names": ["rest"]})
    for flags in ("--distance", "--paths 2", "--distance --paths 2", "", "--every 5"):
        assert run(fit, f"--out a.csv {flags}")[0] == 0
    written, expected = pd.read_csv("a.csv"), predict(fit, every=5)
    assert written["id"].unique().tolist() == ["'=a", "b,$\\x$"]
    np.testing.assert_allclose(written.iloc[:, 2:-1], expected.iloc[:, 2:-1], rtol=1e-6)
    assert (written["state_name"] == "rest").all()
    for name, text in {
        "a.csv": "id,time,x,y\n",
        "a.geojson": '{"type":"FeatureCollection"',
    }.items():
        (tmp_path / name).write_text(text)
        status, said = run(fit, f"--out {name}")
        assert (status, (tmp_path / name).read_text()) == (2, text)
        assert "did not write" in said


def test_geopandas_reads_the_geojson(run):
    table = flight(179.9, -50, 80)[0]
    x, y = pyproj.Proj("EPSG:32660")(table["lon"], table["lat"])
    fit = exact(read_tracks(table[["time"]].assign(x=x, y=y), crs="EPSG:32660"))
    assert run(fit, "--out a.geojson --paths 2")[0] == run(fit, "--out a.geojson")[0] == 0
    found = geopandas.read_file("a.geojson")
    assert found.geom_type.tolist() == ["MultiLineString"] + 30 * ["Point"]
    assert found.is_valid.all()
    assert GEOD.geometry_length(found.geometry[0]) == pytest.approx(29 * 600, abs=0.1)
    np.testing.assert_allclose(found[1:].get_coordinates(), table[["lon", "lat"]], atol=1e-7)
    assert (found["time"][1:].to_numpy() == table["time"].to_numpy()).all()


@pytest.mark.parametrize(
    ("fit", "arguments", "cause"),
    [
        (two_animals, "--out a.shp", ".csv or .geojson"),
        (two_animals, "--out a.geojson", "--crs"),
        (two_animals, "--out a.geojson --distance", "no places"),
        (two_animals, "--out notes/a.csv", "not a folder"),
        (lambda: exact(read_tracks(flight(0, 9, 0)[0])), "--out a.json --every 1e-5", "2,000,000"),
    ],
)
def test_the_command_refuses_what_it_cannot_write(run, tmp_path, fit, arguments, cause):
    (tmp_path / "notes").touch()
    status, said = run(fit(), arguments)
    assert (status, [path.name for path in tmp_path.iterdir()]) == (2, ["notes"])
    assert cause in said


def test_bad_requests_and_fits_with_no_path_are_refused():
    fit = two_animals()
    requests = {
        "minutes above 0": [{"every": x} for x in (0, -1, np.nan, np.inf, "5min", True)],
        "whole number": [{"paths": x} for x in (0, 1001, 2.5)] + [{"seed": -1}],
        "limit for a table is 10,000,000": [{"every": 1e-300}, {"every": 1e-3, "paths": 1000}],
    }
    for cause, each in requests.items():
        for request in each:
            with pytest.raises(InputError, match=cause):
                predict(fit, **request)
    with pytest.raises(InputError, match="shorter --every"):
        predict(fit, every=1e6)
    with pytest.raises(InputError, match="without locations"):
        predict(without_locations(fit))
    for other in (synthetic_fit(), synthetic_fit(columns=["v"])):
        with pytest.raises(InputError, match="Fit hsmm-iou or cthmm"):
            predict(other)


def test_the_picture_draws_the_prediction_and_breaks_at_gaps():
    fit = two_animals()
    chart, east, _ = plots.predicted(fit, start="2024-05-01 02:10", timezone="+02:00").axes
    lines = [line.get_xydata() for line in chart.lines if line.get_linewidth() == 1.2]
    fixes = predict(fit).iloc[2:14][["x", "y"]].to_numpy()
    ends = [line[end] for line in lines for end in (0, -1)]
    np.testing.assert_allclose(ends, fixes[[0, 6, 7, 11]] - fixes[0], atol=1e-6)
    band = east.collections[0].get_paths()[0].vertices
    middle = predict(fit, every=0.1).query("burst == 0")[100:]
    top = (middle["x"] - fixes[0, 0] + 1.96 * middle["sd_east"]).max()
    assert band[:, 1].max() == pytest.approx(top, abs=0.01)

    figure = plots.predicted(fit, "b,$\\x$")
    figure.savefig(io.BytesIO(), dpi=30)
    assert "b,$\\x$" in {text.get_text() for text in figure.findobj(Text)}
    for request in ({"animal": "c"}, {"start": "soon"}, {"start": "2030"}, {"fixes": 1}):
        with pytest.raises(InputError):
            plots.predicted(fit, **request)


def test_sites_named_as_the_integrated_ou_s_do_not_make_a_model_one():
    minutes, xy = np.array([0, 4, 9, 15.0]), np.array([[0, 0], [30, 5], [70, -8], [95, 20.0]])
    table = pd.DataFrame(5000 + xy, columns=["x", "y"]).assign(time=minutes)
    tracks = read_tracks(table, time_unit="min", crs="metres")
    dense = Dense(minutes, [6.0], [20.0], 3.0).log_density(np.zeros(3, int), xy)

    def own(states, log_likelihood):
        best = [1] * 4 if states else None
        fit = fit_of(tracks, best, states, own_model=True, log_likelihood=log_likelihood)
        fit.tree["estimate"] = xr.Dataset({"tau": 6.0, "sigma": 20.0, "error": 3.0})
        return fit

    assert (predict(own(0, dense))["sd_east"] < 3).all()
    for other in (own(0, dense - 0.01), own(2, dense)):
        with pytest.raises(InputError, match="does not say how an animal moves"):
            predict(other)


def test_a_migration_in_local_metres_comes_back_to_its_true_places():
    table = flight(-8, 52, 320, count=61, metres=100_000.0)[0]
    table["time"] = table["time"][0] + pd.to_timedelta(table.index, "h")
    fixes = table[::2]
    fit = exact(read_tracks(fixes), 1e6, 100.0)
    assert fit.summary["data"]["projection"]["local"]
    found = predict(fit, every=60)
    miss = GEOD.inv(found["lon"], found["lat"], table["lon"], table["lat"])[2]
    assert miss[::2].max() < 1 and miss.max() < 300
    speed = np.hypot(found["velocity_east"], found["velocity_north"])
    np.testing.assert_allclose(speed, 100_000 / 60, rtol=1e-3)
    np.testing.assert_allclose(predict(fit, distance=True)["distance"], 6e6, rtol=1e-3)
    drawn = plots.tracks(fit).table[["east", "north"]]
    np.testing.assert_allclose(drawn, read_tracks(fixes, keep="flat-map").xy, atol=1e-3)
