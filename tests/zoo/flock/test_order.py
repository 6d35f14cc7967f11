"""The order parameter against closed forms."""

import sys

import numpy as np
import pandas as pd
import pytest
from flocks import START, flock

import movezoo
from movezoo.cli.app import main
from movezoo.flock.series import read_order

VELOCITIES = {"a": 12 + 0j, "b": 3 + 4j, "c": -6 + 8j, "d": 0 - 2j}


def walkers(velocities=VELOCITIES, intervals=(5, 5, 5, 1), minutes=300):
    """Constant velocities in m/min, on staggered and jittered clocks."""
    rng, tables = np.random.default_rng(0), []
    for (name, velocity), interval in zip(velocities.items(), intervals, strict=False):
        seconds = np.arange(rng.integers(120), 60 * minutes, 60 * interval)
        seconds += rng.integers(-4, 5, len(seconds))
        place = 5e5 + 4e6j + velocity * (seconds / 60 - minutes / 2)
        time = START + pd.to_timedelta(seconds, "s")
        tables.append(pd.DataFrame({"id": name, "time": time, "x": place.real, "y": place.imag}))
    return pd.concat(tables, ignore_index=True)


def minutes(table):
    return (table["time"] - START).dt.total_seconds() / 60


@pytest.mark.parametrize("window", [None, 2, 30])
def test_each_animal_counts_once_whatever_its_clock(window):
    table = movezoo.order(walkers().drop([10, 80, 200]), window=window)
    assert list(table) == ["time", "phi", "animals", "polarisation"]
    assert np.allclose(minutes(table).diff()[1:], window or 5, atol=0.04)
    inside, velocities = table[minutes(table).between(30, 290)], np.array([*VELOCITIES.values()])
    assert (inside["animals"] == 4).all()
    np.testing.assert_allclose(inside["phi"], abs(velocities.mean()), rtol=1e-9)
    np.testing.assert_allclose(inside["polarisation"], abs((velocities / abs(velocities)).mean()))


def test_a_window_is_labelled_by_its_end():
    east = 1e5 + np.array([0, 0, 50, 50])
    time = START + pd.to_timedelta([0, 5, 10, 15], "min")
    pair = pd.concat(pd.DataFrame({"id": i, "time": time, "x": east, "y": 1e5}) for i in "ab")
    table = movezoo.order(pair)
    assert (list(minutes(table)), list(table["phi"])) == ([5, 10, 15], [0, 10, 0])
    assert list(table["polarisation"].isna()) == [True, False, True]


def test_opposite_velocities_give_exactly_zero():
    assert (movezoo.order(walkers({"a": 1 / 3 + 1j, "b": -1 / 3 - 1j}))["phi"].dropna() == 0).all()


def test_too_few_animals_is_missing_and_a_dead_collar_lowers_the_quorum():
    tracks = walkers(VELOCITIES | {"e": 1j}, [5] * 5)
    silent = tracks["id"].isin([*"abc"]) & minutes(tracks).between(50, 80)
    dead = tracks["id"].isin([*"abc"]) & (minutes(tracks) > 200)
    table = movezoo.order(tracks[~silent & ~dead], window=5)
    gap, late = (table[minutes(table).between(*ends)] for ends in [(60, 80), (210, 290)])
    assert len(gap) == 5 and (gap["animals"] == 2).all() and gap["phi"].isna().all()
    np.testing.assert_allclose(late["phi"], 0.5)
    strict = movezoo.order(tracks[~silent & ~dead], min_animals=3)
    assert strict["phi"].isna().equals(strict["animals"] < 3)


def test_a_jump_that_the_speed_filter_cannot_drop_is_no_velocity():
    tracks = walkers()
    tracks.loc[(tracks["id"] == "a") & (minutes(tracks) > 150), "y"] += 1500
    assert movezoo.order(tracks)["phi"].max() > 30
    assert movezoo.order(tracks, max_speed=12)["phi"].max() < 8


def test_groups_and_trials_stay_apart():
    both = pd.concat([walkers().assign(herd="x"), walkers({"a": 2j, "b": 4j}).assign(herd="y")])
    expected = {"x": abs(np.mean([*VELOCITIES.values()])), "y": 3}
    by_group = movezoo.order(both, group="herd").groupby("group")["phi"].median()
    assert by_group.to_dict() == pytest.approx(expected)
    trials = movezoo.order(both.assign(time=60 * minutes(both)), burst="herd", time_unit="s")
    assert trials.groupby("burst")["phi"].median().to_dict() == pytest.approx(expected)
    assert trials["time"].max() == pytest.approx(18_000, abs=300)


def test_bad_groups_are_refused_or_warned_of():
    tracks = walkers()
    later = tracks["time"] + pd.to_timedelta(pd.factorize(tracks["id"])[0], "D")
    for source, options, message in [
        (tracks[tracks["id"] == "a"], {}, "one animal, 'a'"),
        (tracks, {"exclude": "b,c,d"}, "one animal"),
        (tracks.assign(time=later), {}, "never overlap in time"),
        (tracks.assign(herd=tracks["id"]), {"group": "herd"}, "Each group or burst holds one"),
        (tracks, {"min_animals": 9}, "Lower --min-animals"),
        (tracks, {"min_animals": 1}, "2 or more"),
        (tracks, {"window": float("nan")}, "--window must be"),
        (tracks, {"window": 1e-5}, "too many to hold"),
        (tracks.drop(columns="time"), {"time": "row"}, "no times"),
        (movezoo.read_tracks(tracks), {"exclude": "a"}, "read already"),
    ]:
        with pytest.raises(movezoo.InputError, match=message):
            movezoo.order(source, **options)

    close = flock(0, minutes=500)
    assert not movezoo.order(close).attrs["record"]["warnings"]
    close.loc[close["id"] == "ewe03", "x"] += 5000
    (warning,) = movezoo.order(close).attrs["record"]["warnings"]
    assert "too far apart" in warning and "'ewe03' from" in warning


def test_the_written_table_gives_the_model_what_the_tracks_do(tmp_path, monkeypatch):
    tracks = pd.concat(flock(i, 3, 600).assign(herd=name) for i, name in enumerate(["=x", "y"]))
    tracks = tracks[~minutes(tracks).between(100, 125) & ~minutes(tracks).between(300, 400)]
    source, out = tmp_path / "tracks.csv", tmp_path / "order.csv"
    tracks.to_csv(source, index=False)
    for target, status in [(out, 0), (out, 0), (source, 2)]:
        arguments = ["order", source, "--group", "herd", "--out", target]
        monkeypatch.setattr(sys, "argv", ["movezoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        assert exit.value.code == status
    assert "'=x" in out.read_text()

    direct, written = read_order(source, group="herd"), read_order(out)
    np.testing.assert_allclose(direct.values, written.values)
    assert direct.table["time"].equals(written.table["time"])
    assert (direct.clock.step == 5).all() and direct.clock.opens.sum() == 4
    assert direct.record["order"]["missing"] == np.isnan(direct.values).sum() >= 10
    assert "projection" not in direct.record["tracks"]


def test_a_table_may_leave_its_missing_windows_out_or_empty():
    phi = [1, 0, 2, 3, None, 0.5, 4]
    table = pd.DataFrame({"time (min)": [5, 10, 15, 30, 35, 40, 45], "phi": phi})
    order = read_order(table)
    np.testing.assert_equal(order.values[:, 0], [1, 0, 2, np.nan, np.nan, 3, np.nan, 0.5, 4])
    assert list(order.table["time"]) == [*range(5, 50, 5)] and order.scales.rounding == 0.5
    for source, options, message in [
        (table.assign(phi=-table["phi"]), {}, "never negative"),
        (table.rename(columns={"phi": "speed"}), {}, "no order parameter phi and no coordinates"),
        (walkers()[:0], {}, "no rows below its header"),
        (table, {"window": 10}, "windows are 5 minutes"),
    ]:
        with pytest.raises(movezoo.InputError, match=message):
            read_order(source, **options)
