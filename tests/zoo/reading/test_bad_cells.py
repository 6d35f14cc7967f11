"""One bad cell costs one row, and many stop the reading."""

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks


def spoilt(table, rows, **cells):
    table = table.astype("str")
    for column, cell in cells.items():
        table.loc[rows, column] = cell
    return table


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"time": "2022-10-3O 01:00:00+00:00"}, "unreadable_time"),
        ({"time": "########"}, "unreadable_time"),
        ({"time": "2022-10-30 01:00:00 ERR"}, "unreadable_time"),
        ({"time": "44864.04"}, "unreadable_time"),
        ({"lon": "-4.97.1"}, "unreadable_position"),
        ({"lat": "36,85"}, "unreadable_position"),
        ({"lat": "3&.85"}, "unreadable_position"),
    ],
)
def test_an_unreadable_cell(flock, same, write, cells, reason):
    for row in (0, 17):
        record = same(write(spoilt(flock, [row], **cells)), lost=[row])
        assert record["dropped"] == {reason: 1}
        assert f"row {row + 1}." in " ".join(record["notes"])
    with pytest.raises(InputError, match=r"row 1, column .* 12 of 60 cells"):
        read_tracks(write(spoilt(flock, flock.index[::5], **cells)))


@pytest.mark.parametrize(
    "cells",
    [
        {"lon": "NO FIX", "lat": "NO FIX"},
        {"lon": "GPS timeout", "lat": "", "time": "?"},
        {"lon": "---", "lat": "---"},
        {"lon": "0"},
        {"lon": "-180", "lat": "-90"},
        {"lon": "99.9999", "lat": "99.9999"},
    ],
)
def test_any_number_of_failed_fixes(flock, same, write, cells):
    lost = flock.index[::3]
    assert same(write(spoilt(flock, lost, **cells)), lost=lost)["dropped"] == {"failed_fix": 20}


def test_zero_is_a_place_for_a_track_that_crosses_it(flock):
    crossing = flock.assign(lat=(flock["lat"] - flock["lat"][10]).round(6))
    assert read_tracks(crossing).record["dropped"] == {}


def test_a_row_with_extra_cells(flock, same, write):
    lines = flock.to_csv(index=False).splitlines()
    lines[8] += lines[9]
    assert same(write("\n".join(lines)), lost=[7])["dropped"] == {"extra_cells": 1}


def test_a_bad_cell_does_not_cost_the_folder(flock, same, write):
    table = spoilt(flock, [40], time="30/10/2022 25:61")
    paths = [write(fixes, f"flock/{name}.csv") for name, fixes in table.groupby("id")]
    same(paths[0].parent, lost=[40])


def test_argos_classes_outlast_counts_of_satellites(flock):
    classes = flock.assign(Quality=np.resize([*"BA0123"], 60))
    one = read_tracks(spoilt(classes, [4], Quality="6"))
    assert one.record["dropped"] == {"unreadable_class": 1}
    assert one.table["argos_class"].tolist() == classes["Quality"].drop(4).tolist()
    typed = spoilt(classes.assign(Type="Argos"), [4], Quality="6", Type="FastGPS")
    assert read_tracks(typed).table["argos_class"][3:6].tolist() == [*"1G3"]
    many = read_tracks(spoilt(classes, flock.index[5::6], Quality="11")).table
    assert many["argos_class"].tolist() == [*"BA012G"] * 10
    assert "argos_class" not in read_tracks(flock.assign(lc=np.arange(60) % 7)).table


def test_a_bad_error_leaves_the_others(flock):
    table = read_tracks(spoilt(flock.assign(HDOP=1.5), [3], HDOP="1.5x")).table
    assert (len(table), table["hdop"].count()) == (60, 59)


def test_a_series_and_the_weather_lose_one_value(flock):
    depths = spoilt(flock[["id", "time"]].assign(depth=range(60)), [7], depth="ERR")
    assert np.flatnonzero(np.isnan(read_series(depths).values)).tolist() == [7]
    weather = pd.DataFrame({"time": pd.date_range("2022-10-29 20:00", periods=14, freq="h")})
    weather = spoilt(spoilt(weather.assign(c=range(14)), [3], time="noon"), [6], c="x")
    hours = (flock["time"] - pd.Timestamp("2022-10-29 20:00Z")) / pd.Timedelta("1h")
    np.testing.assert_allclose(read_tracks(flock, weather=weather).table["c"], hours)


def test_a_covariate_stays_numbers_and_a_code_stays_text(flock):
    table = flock.assign(temp=np.arange(60) / 4, pen=np.arange(60) % 3)
    table = spoilt(
        spoilt(table, [3], temp="ERR", pen="yard"), [*range(9, 30)], lon="", temp="No Fix"
    )
    found = read_tracks(table).table
    assert found["temp"][:5].fillna(-1).tolist() == [0, 0.25, 0.5, -1, 1]
    assert found["pen"][:5].tolist() == ["0", "1", "2", "yard", "1"]


def test_extreme_values_are_not_lost_for_their_spelling():
    table = pd.DataFrame({"c": np.arange(60.0)})
    for cell in ("(2.5)", "2.5-", "\u22122.5", "\uff0d\uff12\uff0e\uff15"):
        assert read_series(spoilt(table, [5], c=cell)).values[5] == -2.5
    for cell in ("1,500", "<0.1"):
        with pytest.raises(InputError, match="row 6, column 'c'"):
            read_series(spoilt(table, [5, 9], c=cell))
