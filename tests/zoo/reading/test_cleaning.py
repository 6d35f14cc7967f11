"""Drops, bursts and warnings."""

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks


def test_every_row_is_kept_or_dropped_for_one_reason(flock, write):
    table = flock.assign(visible="true", **{"algorithm-marked-outlier": "", "lc": "A"})
    table.loc[0, "lon"] = np.nan
    table.loc[1, ["lon", "lat"]] = 0
    table.loc[2, "lat"] = 999
    table.loc[[0, 3], "visible"] = "FALSE"
    table.loc[[4, 5], "algorithm-marked-outlier"] = "true"
    table.loc[5, "manually-marked-valid"] = "true"
    table.loc[6, "time"] = table.loc[7, "id"] = None
    table.loc[8, "time"] = table.loc[9, "time"]
    table.loc[10, "lc"] = "Z"
    record = read_tracks(write(table)).record
    assert record["dropped"] == {
        **{"failed_fix": 2, "impossible_position": 1, "marked_as_outlier": 2},
        **{"no_time": 1, "no_id": 1, "repeated_time": 1, "argos_class_z": 1},
    }
    assert (record["rows"], record["fixes"]) == (60, 51)


@pytest.mark.parametrize(
    ("column", "name", "values"),
    [
        ("HDOP", "hdop", [0, 3.0, 1.5]),
        ("eobs:horizontal-accuracy-estimate", "accuracy", [None, 30, 5]),
        ("Quality", "argos_class", ["B", "0", "3"]),
    ],
)
def test_the_more_precise_of_a_repeated_time_stays(column, name, values):
    table = pd.DataFrame({"time": "2022-01-01", "lon": [1, 3, 2], "lat": 50, column: values})
    assert read_tracks(table).table[["lon", name]].to_numpy().tolist() == [[2, values[2]]]


def test_the_order_of_rows_changes_nothing(flock):
    table = pd.concat([flock, flock[::3].assign(lon=-4.97), flock[::2]], ignore_index=True)
    table["event"] = table.index
    first = read_tracks(table)
    for seed in range(3):
        other = read_tracks(table.sample(frac=1, random_state=seed))
        pd.testing.assert_frame_equal(
            other.table.drop(columns="row"), first.table.drop(columns="row")
        )
        np.testing.assert_array_equal(other.xy, first.xy)
        assert (other.scales, other.record) == (first.scales, first.record)


def bursts(times, **options):
    table = pd.DataFrame({"x": 5000.0, "y": 5000.0, **times})
    return read_tracks(table, time_unit="min", **options).table["burst"].tolist()


def test_the_gap_rule_is_each_animals_own():
    times = {"id": [*"aaaaaa", *"bbbb"], "time": [0, 1, 2, 3, 13, 24, 0, 20, 40, 60]}
    assert bursts(times) == [0, 0, 0, 0, 0, 1, 2, 2, 2, 2]
    assert bursts(times, max_gap=11) == [0, 0, 0, 0, 0, 0, 1, 2, 3, 4]


def test_a_burst_column_replaces_the_gap_rule():
    trials = {"time": [0, 1, 2, 500, 0, 1], "trial": ["t10"] * 4 + ["t9"] * 2}
    assert bursts(trials, burst="trial") == [0, 0, 1, 1, 1, 1]
    assert bursts(trials, burst="trial", max_gap=5) == [0, 0, 1, 1, 1, 2]
    days = {"time": pd.date_range("2022-01-01", periods=4), "trip": [*"abba"]}
    assert bursts(days, burst="trip") == [0, 1, 1, 2]


def test_from_and_to(flock):
    time = read_tracks(flock, from_="2022-10-29 23:00", to="2022-10-29").table["time"]
    assert time.tolist() == flock["time"][flock["time"].dt.hour == 23].tolist()
    local = read_tracks(flock, from_="2022-10-30", timezone="Europe/Madrid").record
    assert local["dropped"] == {"outside_period": (flock["time"].dt.hour == 21).sum()}
    numbered = flock.assign(time=np.arange(60))
    assert read_tracks(numbered, from_="5", to=9).table["time"].tolist() == [5, 6, 7, 8, 9]


def test_deployments_move_a_collar_between_animals(flock, write):
    text = "Collar;Animal;Start;End\n007;Ada;;29/10/2022\n007;Bea;30/10/2022 03:00;\n"
    tracks = read_tracks(flock, deployments=write(text, "deployments.csv"))
    time = flock["time"][:30]
    ada, bea = (time.dt.day == 29).sum(), (time >= "2022-10-30 03:00Z").sum()
    assert tracks.table["id"].value_counts().to_dict() == {"Ada": ada, "Bea": bea, "Zoë": 30}
    assert tracks.record["dropped"] == {"not_deployed": 30 - ada - bea}
    assert tracks.record["options"] == {"deployments": "deployments.csv"}
    assert "'Zoë'" in tracks.record["warnings"][0]
    for table, message in (
        ({"id": ["7"], "start": ["2022-01-01"]}, "none of the ids"),
        ({"id": ["007"], "start": ["2022-02-01"], "end": ["2022-01-01"]}, "ends before it starts"),
        ({"collar": "007", "animal": [*"ab"], "start": "2022-01-01"}, "two animals at once"),
    ):
        with pytest.raises(InputError, match=message):
            read_tracks(flock, deployments=pd.DataFrame(table))


def test_fixes_over_a_given_speed_are_dropped(flock):
    wild = [0, 10, 11, 20, 22, 59]
    flock.loc[wild, "lat"] += 1
    cleaned = read_tracks(flock, max_speed=10)
    assert sorted({*range(60)} - {*cleaned.table["row"] - 1}) == wild
    assert (cleaned.record["dropped"], cleaned.record["warnings"]) == ({"too_fast": 6}, [])


def test_a_lasting_jump_loses_no_fixes(flock):
    flock.loc[10:29, "lat"] += 1
    record = read_tracks(flock, max_speed=10).record
    assert (record["fixes"], len(record["warnings"])) == (60, 1)
