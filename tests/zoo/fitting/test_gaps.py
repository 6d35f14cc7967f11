"""Schedules, missed fixes and long steps, on collars that were simulated without movezoo."""

import collars
import numpy as np
import pandas as pd
import pytest

import movezoo
from movezoo.catalogue import find_model
from movezoo.gaps.choice import candidates
from movezoo.gaps.missed import Attempts, dependence
from movezoo.models.parts.unobserved import UNOBSERVED, observed_rows

DAY = 1440


@pytest.fixture(scope="module")
def path():
    return collars.animal(np.random.default_rng(0), 20)


def read(path, at, **more):
    return movezoo.read_tracks(collars.fixes(np.random.default_rng(1), path, at, **more))


def rows_for(tracks, **settings):
    return candidates(find_model("hsmm-iou"), tracks, settings)


SCHEDULES = {
    "a fast spell": np.r_[0 : 5 * DAY : 60, 5 * DAY : 5 * DAY + 600, 5 * DAY + 600 : 20 * DAY : 60],
    "fast, then slow": np.r_[0 : 3 * DAY : 5, 3 * DAY : 19 * DAY : 60],
    "a few fixes an hour": (np.arange(0, 19 * DAY, 60)[:, None] + np.arange(8)).ravel(),
    "slower by night": (np.arange(19)[:, None] * DAY + np.r_[0:720:5, 720:1440:10]).ravel(),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_change_of_schedule_is_neither_a_gap_nor_a_failure(path, name):
    tracks = read(path, SCHEDULES[name])
    assert tracks.record["bursts"] == 1
    assert tracks.clock.step.sum() == np.ptp(SCHEDULES[name])
    assert not Attempts.of(tracks).missed.any()


def test_a_pause_is_a_gap_and_hours_switched_off_are_no_failures(path):
    assert read(path, np.r_[0:DAY:5, DAY + 90 : 2 * DAY : 5]).record["bursts"] == 2
    daytime = read(path, (np.arange(19)[:, None] * DAY + np.arange(0, 600, 5)).ravel())
    assert daytime.record["bursts"] == 19
    assert not Attempts.of(daytime).missed.any()


def test_argos_tracks_stay_whole(path):
    passes = (np.arange(0, 19 * DAY, 700)[:, None] + [0, 9, 20, 26]).ravel()
    passes = passes[np.random.default_rng(0).random(len(passes)) < 0.8]
    table = collars.fixes(np.random.default_rng(1), path, passes)
    assert movezoo.read_tracks(table.assign(lc="B")).record["bursts"] == 1
    assert movezoo.read_tracks(table).record["bursts"] > 10


def test_failures_are_counted_alike_as_empty_rows_and_left_out(path):
    table = collars.every(np.random.default_rng(2), path, 5, success=(0.02, 0.9))
    kept = np.flatnonzero(table["x"].notna())
    for given in (table, table.dropna()):
        found = Attempts.of(movezoo.read_tracks(given)).missed
        np.testing.assert_array_equal(found[1:], np.diff(kept) - 1)


def test_empty_rows_give_a_schedule_that_the_fixes_could_not(path):
    """The collar tries hourly at rest, and always fails."""
    at = np.flatnonzero(np.arange(len(path)) % np.where(path["truth"] == 1, 60, 2) == 0)
    table = collars.fixes(np.random.default_rng(2), path, at, success=(0.0, 1.0))
    failed = table["x"].isna()[table["x"].first_valid_index() : table["x"].last_valid_index()]
    assert Attempts.of(movezoo.read_tracks(table)).missed.sum() == failed.sum()


@pytest.mark.parametrize(
    ("success", "outages", "expected"),
    [
        ((0.01, 0.9), 0, (True, True)),
        ((0.95, 0.3), 0, (True, True)),
        ((0.7, 0.95), 0, (True, False)),
        ((0.5, 0.5), 0, (False, False)),
        ((1.0, 1.0), 30, (False, False)),
    ],
)
def test_failures_are_data_only_if_they_depend_on_the_state(path, success, outages, expected):
    right = 0
    for rng in np.random.default_rng(3).spawn(6):
        table = collars.with_outages(rng, collars.every(rng, path, 5, success=success), outages, 40)
        tracks = movezoo.read_tracks(table)
        depends, longest = dependence(Attempts.of(tracks), tracks.xy)
        right += (depends, longest > 0) == expected
    assert right >= 5


def test_added_rows_hold_every_attempt_and_all_the_time_but_an_outage(path):
    table = collars.every(np.random.default_rng(4), path, 5, success=(0.02, 0.9))
    table = table.drop(index=range(2000, 4000))  # a week
    tracks = movezoo.read_tracks(table)
    rows, finer = rows_for(tracks)
    observed, attempts = rows.derived[UNOBSERVED].rows
    assert finer is None
    assert rows.record["bursts"] == 2
    np.testing.assert_array_equal(rows.xy[observed], tracks.xy)
    np.testing.assert_array_equal(rows.table["row"][observed], tracks.table["row"])
    inside = ~rows.clock.opens
    elapsed = rows.table["time"].diff() / pd.Timedelta(minutes=1)
    np.testing.assert_allclose(rows.clock.step[inside], elapsed[inside], atol=1e-6)
    np.testing.assert_allclose(rows.clock.step[inside], 5 * attempts[inside])
    assert len(rows.xy) < attempts.sum()


def test_long_steps_are_cut_and_the_usual_ones_only_offered(path):
    rows, finer = rows_for(read(path, SCHEDULES["a fast spell"]))
    assert finer is None
    assert set(rows.clock.step.round(6)) == {0, 1, 15}
    hourly = read(path, np.arange(0, 20 * DAY, 60))
    rows, finer = rows_for(hourly)
    assert rows is hourly
    assert set(finer.clock.step.round(6)) == {0, 15}
    assert rows_for(read(path, np.arange(0, 5 * DAY, 5)))[1] is None


@pytest.mark.parametrize("settings", [{"velocity": "reset"}, {"fill_gaps": "none"}])
def test_rows_can_be_refused(path, settings):
    rows, _ = rows_for(read(path, SCHEDULES["a fast spell"]), **settings)
    assert observed_rows(rows) is None


def test_a_gap_that_the_user_set_is_never_bridged(path):
    table = collars.every(np.random.default_rng(4), path, 5, success=(0.02, 0.9))
    tracks = movezoo.read_tracks(table, max_gap=100)
    assert rows_for(tracks)[0].record["bursts"] == tracks.record["bursts"] > 10


def test_an_impossible_jump_is_never_bridged(path):
    table = collars.every(np.random.default_rng(4), path, 5, success=(0.02, 0.9))
    seen = table["x"].notna()
    lone = np.flatnonzero(~seen & (seen.rolling(9, center=True).sum() == 8))
    table.loc[lone[len(lone) // 2] :, "x"] += 200_000
    assert rows_for(movezoo.read_tracks(table))[0].record["bursts"] == 2


@pytest.fixture(scope="module")
def den():
    """Its record starts and ends in the den. The parameters are fixed near the truth."""
    rng = np.random.default_rng(5)
    path = collars.animal(rng, 6)
    table = collars.every(rng, path, 5, success=(0.01, 0.9))
    resting = np.flatnonzero((table["truth"] == 1).rolling(60, center=True).min() == 1)
    table = table.iloc[resting[0] : resting[-1]]
    assert table["x"].iloc[[0, -1]].isna().all()
    known = {"tau": "5,15", "sigma": "0.8,52", "error": 5, "fix_chance": "0.01,0.9"}
    fit = movezoo.fit(
        "cthmm", table, dwell_mean="600,240", errors="normal", predictive=4, labels="truth", **known
    )
    return table, fit


@pytest.mark.slow
def test_the_budget_holds_all_the_time_from_the_first_attempt_to_the_last(den):
    table, fit = den
    moving = movezoo.tables.budget(fit).iloc[1]
    assert moving["observed_minutes"] == pytest.approx(5 * (len(table) - 1))
    assert moving["unattributed_minutes"] == 0
    assert moving["lower"] < (table["truth"].iloc[1:] == 2).mean() < moving["upper"]
    assert moving["upper"] - moving["lower"] < 0.02
    assert len(movezoo.tables.bouts(fit)) == 1 + np.count_nonzero(np.diff(table["truth"]))


@pytest.mark.slow
def test_results_by_fix_leave_out_the_added_rows(den, tmp_path):
    table, fit = den
    fit.save(tmp_path / "fit")
    fixes, again = table.dropna(), movezoo.decode(tmp_path / "fit", table)
    assert list(fit.states["time"]) == list(fixes["time"])
    assert again.summary["log_likelihood"] == pytest.approx(fit.summary["log_likelihood"])
    pd.testing.assert_frame_equal(again.states, fit.states)
    smoothed = movezoo.predict(fit)
    np.testing.assert_allclose(smoothed[["x", "y"]], fixes[["x", "y"]], rtol=0, atol=20)
    hourly = movezoo.predict(fit, every=60).merge(table, on="time")
    assert hourly["time"].between(fixes["time"].min(), fixes["time"].max()).all()
    assert (hourly["state"] == hourly["truth"]).mean() > 0.95


@pytest.mark.slow
def test_predictive_data_start_at_the_first_fix_and_labels_are_scored_at_fixes(den):
    table, fit = den
    real = fit.tree["observed_data"]["position"].values
    drawn = fit.tree["posterior_predictive"]["position"].values
    assert abs(drawn[:, :, 0] - real[0]).max() < 1e-6
    assert abs(drawn - real).max() < 50_000
    wrong = fit.states["state"].to_numpy() != table.dropna()["truth"].to_numpy()
    assert fit.summary["agreement"]["hamming_error"] == pytest.approx(wrong.mean())
