"""Features summarised onto the steps between fixes."""

import numpy as np
import pandas as pd
import pytest
from recordings import START, recording

import movezoo
from movezoo import InputError


def at(minutes):
    return START + pd.to_timedelta(minutes, "min")


MINUTES = [0, 1, 2, 3, 50, 51]
FIXES = pd.DataFrame(
    {"id": ["a"] * 6 + ["b"] * 6, "time": at(MINUTES * 2), "x": 5e3 + np.arange(12), "y": 5e3}
)
BEGUN = np.array([-1, 0, 0.5, 1, 20, 50.5, 51, 2.5])
WINDOWS = pd.DataFrame(
    {"id": ["a"] * 7 + ["b"], "time": at(BEGUN), "z1": 2.0 ** np.arange(8), "window_burst": 1}
)


@pytest.mark.parametrize("dated", [True, False])
def test_a_step_gets_the_mean_of_the_windows_that_begin_in_it(dated):
    fixes = FIXES if dated else FIXES.assign(time=MINUTES * 2)
    windows = WINDOWS if dated else WINDOWS.assign(time=60 * BEGUN)
    tracks = movezoo.read_tracks(fixes, features=windows.assign(label=3)[::-1], time_unit="min")
    assert tracks.table["z1"].dropna().to_dict() == {1: 3, 2: 8, 5: 32, 9: 128}
    assert tracks.table["windows"].tolist() == [0, 2, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0]
    assert "5 of 8 windows of --features lie in 4 of 8 steps." in tracks.record["notes"]
    assert not {"label", "window_burst"} & set(tracks.table)


def test_one_animal_needs_no_matching_id_and_one_without_windows_is_named():
    alone = movezoo.read_tracks(FIXES[:6], features=WINDOWS[:7].assign(id="collar_acc"))
    assert alone.table["windows"].sum() == 4
    warnings = movezoo.read_tracks(FIXES, features=WINDOWS[:7]).record["warnings"]
    assert warnings == ["--features has no window in any step of 'b'."]


@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (WINDOWS.assign(id="c"), "has the ids 'c'"),
        (WINDOWS.assign(time=at(BEGUN + 120)), "No window.*time zones"),
        (WINDOWS.assign(time=BEGUN), "cannot be matched in time"),
        (WINDOWS.drop(columns="z1"), "has no ids, times and features"),
    ],
)
def test_windows_that_cannot_be_placed_are_refused(windows, message):
    with pytest.raises(InputError, match=message):
        movezoo.read_tracks(FIXES, features=windows)


@pytest.mark.slow
def test_a_joint_fit_tells_states_that_the_fixes_cannot(cli, quick_compiling, brief_checks):
    random = np.random.default_rng(0)
    state = np.repeat(np.arange(24) % 2, random.integers(6, 20, 24))
    recording(np.array(["rest", "walk"])[state], 15).to_csv("acc.csv", index=False)
    # The active state moves half as fast again, which one step barely shows.
    steps = random.normal(size=(len(state), 2)) * (2 + state[:, None])
    fixes = pd.DataFrame(5e3 + np.r_[[[0, 0]], steps.cumsum(axis=0)], columns=["x", "y"])
    fixes.assign(time=at(fixes.index / 4)).to_csv("gps.csv", index=False)

    assert cli("features acc.csv --columns x,y,z --method summary --out f.csv")[0] == 0
    assert f"lie in {len(state)} of {len(state)} steps" in cli("tracks gps.csv --features f.csv")[1]
    tracks = movezoo.read_tracks("gps.csv", features="f.csv")
    fit = movezoo.fit("step-angle-hmm", tracks, streams="odba:gamma", method="mle")
    assert (fit.states["state"][1:] == state + 1).all()
    odba = pd.read_csv("f.csv")["odba"].groupby(np.repeat(state, 5)).mean()
    np.testing.assert_allclose(fit.tree["estimate"]["odba_mean"], odba, rtol=0.02)
