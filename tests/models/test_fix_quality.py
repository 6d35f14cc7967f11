"""From a table's HDOP, ellipses and classes to each fix's covariance. Nothing is fitted."""

import json

import numpy as np
import pandas as pd
import pyproj
import pytest
from synthetic_fit import fit_of

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.groups import movement_arrays
from movezoo.groups.finish import provenance
from movezoo.models.parts.errors import InputError

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
ROWS, MODEL = 60, find_model("cthmm")
USUAL = {"3": 490, "1": 1200, "A": 6190, "B": 10280}


def table(**columns):
    walk = 5000 + np.random.default_rng(0).normal(0, 50, (2, ROWS)).cumsum(axis=1)
    time = pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(ROWS), "h")
    place = {} if "lon" in columns else {"x": walk[0], "y": walk[1]}
    each = {name: np.resize(np.array(values), ROWS) for name, values in columns.items()}
    return pd.DataFrame({"id": "a", "time": time, **place, **each})


def bound(frame, memories=None, **settings):
    return bind(MODEL, movezoo.read_tracks(frame), settings, memories=memories)


def covariances(target, **values):
    """Without the rounding. Parameters that are not given are 1."""
    structure = target.structure
    point = np.zeros(structure.free)
    for name, value in values.items():
        point[structure.sites[name].free] = np.log(value)
    group = movement_arrays.movement(target, point, np.zeros(ROWS, int))
    return group["error_covariance"].values - target.data.scales.rounding**2 * np.array([1, 0, 1])


@pytest.mark.parametrize(("column", "unit"), [("hdop", 1), ("accuracy", 10)])
def test_a_column_scales_the_error_on_request_and_a_blank_is_the_median(column, unit):
    frame = table(**{column: [1.0, 2.0, 2.0, 5.0, np.nan]})
    spread = 3 * np.resize([1, 2, 2, 5, 2], ROWS) / unit
    found = covariances(bound(frame, error_by=column), error=3.0)
    np.testing.assert_allclose(found, np.outer(spread**2, [1, 0, 1]))
    assert not bound(frame).data.derived["fix_quality"].rows.factor


def test_gps_ellipses_and_classes_in_one_track():
    nan = np.nan
    frame = table(
        lc=["G", "3", "B", "1", "A", "3"],
        hdop=[2.0, nan, nan, nan, nan, nan],
        smaj=[nan, 400, 800, 600, nan, 400],
        smin=[nan, 100, 200, 0, nan, 100],
        eor=[nan, 90, 45, 10, nan, 0],
    )
    target = bound(frame, error_by="hdop")
    found = covariances(target, error=5.0, argos_scale=[2.0, 3.0])
    major, minor = np.array([400, 800, 600]) ** 2 * 4 / 2, np.array([100, 200]) ** 2 * 9 / 2
    by_class = (USUAL["A"] / 1.5096) ** 2  # a Rayleigh distribution's 68th percentile
    expected = [
        [60**2 - 25, 0, 60**2 - 25],  # too few GPS fixes to measure, so 30 m times the HDOP
        [major[0], 0, minor[0]],
        np.array([major[1] + minor[1], major[1] - minor[1], major[1] + minor[1]]) / 2,
        [major[2], 0, major[2]],
        [by_class, 0, by_class],
        [minor[0], 0, major[0]],
    ]
    np.testing.assert_allclose(found[:6], np.add(expected, [25, 0, 25]), rtol=1e-4, atol=1e-6)
    assert provenance(MODEL, target)["options"]["velocity"] == "redraw"


def test_a_bearing_is_from_true_north_wherever_the_fix_lies_on_the_plane():
    lon = np.linspace(150, 210, ROWS)
    target = bound(table(lon=lon, lat=[75.0], smaj=[1000.0], smin=[10.0], eor=[0.0]))
    ee, en, nn = covariances(target).T
    proj = pyproj.Proj(target.data.record["projection"]["proj"])
    north = np.subtract(proj(lon, 0 * lon + 75.001), proj(lon, 0 * lon + 75))
    assert np.degrees(np.arctan2(*north)).max() > 25
    np.testing.assert_allclose(np.arctan2(2 * en, nn - ee) / 2, np.arctan2(*north), atol=1e-4)


def test_common_classes_are_estimated_and_new_data_keep_the_fit_s_parameters():
    target = bound(table(lc=["2", "B"] * 4 + ["A", "3"]))
    assert target.structure.sites["argos_error"].terms == ("B",)
    found = covariances(target, error=300.0, argos_error=2000.0)[[0, 1, 8, 9], 0]
    np.testing.assert_allclose(found, 300**2 + np.square([0, 2000, USUAL["A"] / 1.5096, 0]), 1e-4)

    memories = json.loads(json.dumps(provenance(MODEL, target)["derived"]))
    for other in (table(), table(lc=["A"])):
        assert bound(other, memories).structure.sites.keys() == target.structure.sites.keys()


def test_a_fit_that_knew_nothing_of_argos_decodes_as_it_was_made():
    frame = table(lc=["B"], smaj=[900.0], smin=[90.0], eor=[80.0])
    for target in (bound(frame, {}), bound(frame, error_by="none", errors="normal")):
        structure = target.structure
        assert structure.sites.keys() == bound(table()).structure.sites.keys()
        assert structure.hidden.recursive.site.emission.ellipses is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"error_by": "hdop"}, "needs a column of positive numbers named hdop"),
        ({"error_by": "size"}, "error_by must be"),
        ({"errors": "student"}, "normal or heavy"),
        ({"errors": "heavy", "velocity": "reset"}, "need velocity=carry"),
    ],
)
def test_refuses(settings, words):
    with pytest.raises(InputError, match=words):
        bound(table(), **settings)


def test_the_options_simulate_a_migration_with_wild_fixes():
    settings = {"states": 1, "tau": 2, "sigma": 3, "drift": "8,-3", "wild_error": 2000}
    made = movezoo.simulate("cthmm", animals=1, errors="heavy", mean_velocity=True, **settings)
    moves = np.diff(made[["x", "y"]], axis=0)
    np.testing.assert_allclose(np.median(moves, axis=0) / 5, [8, -3], atol=0.3)
    assert (np.hypot(*moves.T) > 150).mean() == pytest.approx(2 * 0.03, abs=0.03)


def test_the_chance_of_being_wild_is_a_column_of_the_states():
    fit, chance = (
        fit_of(movezoo.read_tracks(table()), np.resize([1, 2], ROWS)),
        np.arange(ROWS) / 99,
    )
    fit.tree["decoded"] = fit.tree["decoded"].to_dataset().assign(wild=("observation", chance))
    assert list(movezoo.Fit(fit.tree).states["p_wild"]) == list(chance)
