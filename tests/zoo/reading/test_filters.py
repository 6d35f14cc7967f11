"""The filters of chapter 6, excluded animals, and several groups in one file."""

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks


def test_the_thesis_filters_drop_and_count(flock, write):
    table = flock.assign(HDOP=1.0)
    table.loc[[3, 4, 5, 6], "HDOP"] = [2.0, 2.1, 9.0, np.nan]
    table.loc[40, "lat"] += 0.1
    tracks = read_tracks(write(table), max_hdop=2, max_speed=12)
    assert tracks.record["dropped"] == {"high_hdop": 2, "too_fast": 1}
    assert {*range(1, 61)} - {*tracks.table["row"]} == {5, 6, 41}
    with pytest.raises(InputError, match="--max-hdop needs a column"):
        read_tracks(flock, max_hdop=2)


@pytest.mark.parametrize("exclude", ["007,dog", ["dog", "007"], ["007, dog"]])
def test_excluded_animals_are_counted(flock, exclude):
    flock.loc[:4, "id"] = "dog"
    tracks = read_tracks(flock, exclude=exclude)
    assert tracks.record["dropped"] == {"excluded": 30}
    assert {*tracks.table["id"]} == {"Zoë"}


def test_failed_fixes_count_only_where_they_were_wanted():
    hours = np.tile(np.arange(20), 3)
    time = pd.Timestamp("2024-05-01") + pd.to_timedelta(hours, "h")
    table = pd.DataFrame({"id": np.repeat([*"abc"], 20), "time": time, "lon": 5 + hours / 100})
    table["lat"] = 50 + table.index / 100
    table.loc[(hours % 5 == 0) | (table["id"] == "c"), ["lon", "lat"]] = np.nan

    record = read_tracks(table, exclude="b,c").record
    assert record["dropped"] == {"failed_fix": 4, "excluded": 40} and not record["warnings"]
    record = read_tracks(table[:40], from_="2024-05-01 03:00", to="2024-05-01 12:00").record
    assert record["dropped"] == {"failed_fix": 4, "outside_period": 20}
    worn = pd.DataFrame({"collar": [*"ab"], "animal": [*"AB"], "end": ["2024-05-01 09:00", None]})
    record = read_tracks(table[:40], deployments=worn, exclude="B").record
    assert record["dropped"] == {"failed_fix": 2, "not_deployed": 10, "excluded": 20}


def test_a_misspelt_id_is_refused(flock):
    with pytest.raises(InputError, match="--exclude names '7', but the ids are '007', 'Zoë'"):
        read_tracks(flock, exclude="7")


def test_groups_may_use_the_same_ids_at_the_same_times(flock, write):
    table = pd.concat([flock.assign(herd="01"), flock.assign(herd="02", lat=flock["lat"] + 1)])
    table.iloc[0, -1] = None
    tracks = read_tracks(write(table), group="herd")
    assert (tracks.record["dropped"], tracks.record["bursts"]) == ({"no_group": 1}, 4)
    assert tracks.table.groupby("group")["lat"].mean().round().to_dict() == {"01": 37, "02": 38}
    assert not tracks.record["warnings"]
