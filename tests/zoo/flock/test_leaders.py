"""`movezoo leaders` on simulated flocks. The studies fit once and decode each flock."""

import json
import re
import sys

import pandas as pd
import pytest
from flocks import flock

import movezoo
from movezoo.cli.app import main
from movezoo.flock.leadership import on_one_footing
from movezoo.flock.movement import fit_movement
from movezoo.flock.ranking import rank, speeds

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("order-hsmm")]


def cut(table):
    return on_one_footing(movezoo.read_tracks(table), None, None)[0]


@pytest.fixture(scope="module")
def ranked():
    fits = [fit_movement(series, {}, 0) for series in speeds(cut(flock(0, 3, 1500)))]
    return lambda table: rank(cut(table), *fits, 0)[""].table


def test_the_starter_of_most_departures_ranks_first(ranked):
    best = pd.DataFrame(ranked(flock(seed, leader=3)).iloc[0] for seed in range(10))
    assert (best["id"] == "ewe03").sum() >= 9 and (best["p_value"] <= 0.05).sum() >= 9
    assert (best["lead"] > 0).all()


@pytest.mark.parametrize(
    "collars",
    [
        {"phases": [0, 1.5, 1.5, 1.5, 1.5, 1.5], "delay": 0},
        {"phases": [1, 4, 4, 4, 4, 4], "delay": 0.5, "on_the_clock": True},
        {"intervals": [1, 5, 5, 5, 5, 5], "delay": 1},
        {"intervals": [5, 1, 1, 1, 1, 1], "delay": 1},
        {"error": [15, 5, 5, 5, 5, 5]},
    ],
)
def test_a_collar_does_not_make_a_leader(ranked, collars):
    table = ranked(flock(1, minutes=15_000, **collars)).set_index("id")
    assert len(table) == 6 and table["p_value"].min() > 0.05
    assert table.loc["ewe00", "share"] < 0.25


def test_the_command_keeps_groups_apart_and_says_when_it_cannot_tell(tmp_path, monkeypatch, capsys):
    led = flock(2, 4, 3500, leader=1, delay=12).replace({"id": {"ewe01": "=<b>$x$"}})
    brief = flock(3, 3, 25).assign(herd="brief")
    pd.concat([led.assign(herd="led"), brief]).to_csv(tmp_path / "in.csv", index=False)
    out = tmp_path / "out"
    arguments = ["leaders", tmp_path / "in.csv", "--group", "herd", "--out", out]
    monkeypatch.setattr(sys, "argv", ["movezoo", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit:
        main()
    assert exit.value.code == 0
    assert "too few departures to tell who usually leads in 'brief'" in capsys.readouterr().err

    groups = dict(iter(pd.read_csv(out / "leaders.csv").groupby("group")))
    assert groups["led"]["id"].iloc[0] == "'=<b>$x$"
    assert groups["led"]["score"].is_monotonic_decreasing
    assert (groups["brief"][["score", "p_value", "departures"]] == [0, 1, 0]).all(axis=None)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["groups"]["led"] == pytest.approx(len(led.attrs["starters"]), abs=3)
    page = (out / "report.html").read_text()
    assert "<b>$x$" not in page and "&lt;b&gt;$x$ in group led set off first" in page
    assert len(re.findall("<img", page)) >= 3 and "too few departures to tell" in page

    arguments = ["figure", out, "initiations", "--set", "group=led", "--out", tmp_path / "led.csv"]
    monkeypatch.setattr(sys, "argv", ["movezoo", *map(str, arguments)])
    with pytest.raises(SystemExit):
        main()
    drawn, columns = pd.read_csv(tmp_path / "led.csv"), ["id", "share", "lead_upper", "p_value"]
    pd.testing.assert_frame_equal(drawn[columns], groups["led"][columns].reset_index(drop=True))


def test_bad_input_is_refused_before_any_fit():
    tracks = flock(0, 3, 500)
    for source, options, message in [
        (tracks[tracks["id"] == "ewe00"], {}, "one animal"),
        (tracks, {"window": 1}, "Raise --window"),
        (tracks, {"shortest_bout": -1}, "0 or more"),
        (flock(0, 3, 60), {}, "Give more data"),
    ]:
        with pytest.raises(movezoo.InputError, match=message):
            movezoo.leaders(source, **options)
