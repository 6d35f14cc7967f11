"""The test that chooses heavy errors, and the errors that fixes state for themselves."""

import collars
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import movezoo
from movezoo.models.parts.emissions.wild_fixes import has_wild_fixes, spike_chances


def test_chances_are_uniform_for_normal_errors_about_a_straight_line():
    rng = np.random.default_rng(0)
    minutes = np.cumsum(rng.uniform(4, 6, 20_000))
    xy = 1e5 + np.outer(minutes, [3, -2]) + rng.normal(0, 7, (len(minutes), 2))
    table = pd.DataFrame({"time": minutes, "x": xy[:, 0], "y": xy[:, 1]})
    chances = spike_chances(movezoo.read_tracks(table, time_unit="min", crs="metres"))
    assert stats.kstest(chances[::7], "uniform").pvalue > 0.01  # those share no fix


@pytest.mark.parametrize(
    ("minutes", "share", "metres"),
    [(1, 0, 0), (5, 0, 0), (60, 0, 0), (5, 0.03, 40), (5, 0.005, 200)],
)
def test_errors_are_heavy_only_where_fixes_are_wild(minutes, share, metres):
    found = []
    for rng in np.random.default_rng(1).spawn(20):
        table = collars.every(rng, collars.animal(rng, 5, bouts=(150, 100)), minutes)
        tracks = movezoo.read_tracks(collars.spoilt(rng, table, share, metres), keep="jumps")
        found.append(has_wild_fixes(tracks))
    assert found.count(share > 0) >= 18


def test_a_fix_that_admits_a_large_error_is_not_wild():
    rng = np.random.default_rng(2)
    sd = np.where(rng.random(1441) < 0.05, 80.0, 5.0)
    table = collars.every(rng, collars.animal(rng, 5), 5, error=sd)
    assert has_wild_fixes(movezoo.read_tracks(table))
    assert not has_wild_fixes(movezoo.read_tracks(table.assign(**{"x.sd": sd, "y.sd": sd})))


@pytest.mark.parametrize("unit", [1.0, 111_195.0])
def test_deviations_of_degrees_may_be_in_degrees_or_metres(unit):
    rng = np.random.default_rng(3)
    table = collars.every(rng, collars.animal(rng, 2), 30)
    table = table.assign(lon=table.pop("x") / 1e5, lat=table.pop("y") / 1e5 + 20)
    east = 40 / unit / (np.cos(np.radians(60)) if unit > 1 else 1)
    tracks = movezoo.read_tracks(table.assign(**{"x.sd": east, "y.sd": 25 / unit}))
    np.testing.assert_allclose(tracks.table[["x_sd", "y_sd"]].median(), [40, 25], rtol=0.01)


@pytest.mark.slow
def test_gps_and_argos_fixes_get_separate_errors():
    rng = np.random.default_rng(4)
    table = collars.every(rng, collars.animal(rng, 5), 60)
    kinds = np.where(np.arange(len(table)) % 3, "Argos", "FastGPS")
    table = table.assign(Type=kinds, **{"Error Semi-major axis": 500.0})
    both = movezoo.priors("hsmm-iou", table).set_index("parameter")
    assert {"argos_floor", "argos_wild_error"} <= set(both.index)
    assert both.loc["error", "median"] == pytest.approx(30, rel=0.1)
    alone = movezoo.priors("hsmm-iou", table[kinds == "Argos"])
    assert "argos_floor" not in set(alone["parameter"])
