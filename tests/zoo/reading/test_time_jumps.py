"""Rollovers, resets, and days and months that change places."""

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks

ROLLOVER = pd.Timedelta(weeks=1024)


def walk(time):
    x, y = 5e5 + np.random.default_rng(0).normal(0, 200, (2, len(time))).cumsum(axis=1)
    return pd.DataFrame({"time": time, "x": x, "y": y})


@pytest.mark.parametrize("shift", [-ROLLOVER, ROLLOVER])
def test_a_week_rollover_is_undone(flock, same, shift):
    time = flock["time"].mask(flock.index % 30 >= 12, flock["time"] + shift)
    assert "18 times of '007' were 1,024" in " ".join(same(flock.assign(time=time))["notes"])


def test_a_rollover_of_the_whole_file_shows_against_other_dates(flock, same):
    received = (flock["time"] + pd.Timedelta("2D")).dt.strftime("%d/%m/%Y %R")
    early = flock.assign(time=flock["time"] - ROLLOVER)
    assert "1,024 weeks" in " ".join(same(early.assign(received=received))["notes"])
    old_study = read_tracks(early.assign(exported="2024-02-01 10:00"))
    assert old_study.table["time"].tolist() == early["time"].tolist()
    late = flock["time"] - flock["time"].max() + pd.Timestamp.now("UTC").floor("D") + ROLLOVER
    assert "in the future" in read_tracks(flock.assign(time=late)).record["warnings"][0]


def test_a_study_may_begin_on_the_day_that_clocks_reset_to():
    days = [pd.date_range(start, periods=30, tz="UTC") for start in ("2001-01-01", "2005-03-01")]
    assert len(read_tracks(walk(days[0].append(days[1])), from_="2000-12-31").table) == 60


def test_a_track_that_is_early_throughout_is_only_doubted(flock):
    early = flock["time"].mask(flock.index >= 30, flock["time"] - ROLLOVER)
    tracks = read_tracks(flock.assign(time=early))
    assert tracks.table["time"].tolist() == early.tolist()
    assert "'Zoë' are 1,024 weeks before" in tracks.record["warnings"][0]


@pytest.mark.parametrize(
    ("moment", "reason"),
    [
        *((day, "clock_reset") for day in ("1970-01-01", "1980-01-06 00:12", "2000-01-01 03:00")),
        ("2202-10-30 01:00", "unreadable_time"),
        ("2021-10-30 01:00", "time_jump"),
    ],
)
def test_a_time_from_another_year_costs_its_row(flock, same, moment, reason):
    time = flock["time"].mask(flock.index == 9, pd.Timestamp(moment, tz="UTC"))
    assert same(flock.assign(time=time), lost=[9])["dropped"] == {reason: 1}


def test_a_clock_that_stays_reset_stops_the_reading(flock, same):
    since = flock["time"] - flock["time"][45] + pd.Timestamp("1980-01-06", tz="UTC")
    table = flock.assign(time=flock["time"].mask(flock.index >= 45, since))
    with pytest.raises(InputError, match=r"'Zoë' was reset to 06 January 1980 at row 46.*--from"):
        read_tracks(table)
    same(table, lost=range(45, 60), from_="2022-01-01")


@pytest.mark.parametrize("pattern", ["%Y-{}-{} %H:%M", "{1}/{0}/%Y %H:%M"])
@pytest.mark.parametrize(("start", "days"), [("2023-03-08", 9), ("2023-09-25", 12)])
def test_days_and_months_that_a_spreadsheet_swapped_are_put_back(pattern, start, days):
    time = pd.date_range(start, periods=6 * days, freq="4h", tz="UTC")
    right, swapped = (time.strftime(pattern.format(*p)) for p in (("%m", "%d"), ("%d", "%m")))
    tracks = read_tracks(walk(np.where(time.day <= 12, swapped, right)))
    assert tracks.table["time"].tolist() == time.tolist()
    assert "day and month swapped" in " ".join(tracks.record["notes"])


def test_a_swap_in_some_rows_only_is_refused():
    time = pd.date_range("2023-03-02", periods=100, freq="4h")
    text = np.where((time.day > 5) & (time.day < 9), *map(time.strftime, ("%Y-%d-%m %R", "%F %R")))
    with pytest.raises(InputError, match=r"day and month are swapped.*--date-format"):
        read_tracks(walk(text))


@pytest.mark.parametrize("every", ["MS", "400D", "7D"])
def test_real_gaps_are_left_alone(every):
    visits = pd.date_range("2015-01-01", periods=14, freq=every, tz="UTC") + pd.Timedelta("5D")
    time = visits.repeat(5) + pd.to_timedelta(np.tile(range(5), 14), "h")
    tracks = read_tracks(walk(time.strftime("%F %T")))
    assert tracks.table["time"].tolist() == time.tolist()


def test_a_clock_that_lost_am_and_pm_is_refused():
    time = pd.date_range("2023-03-20", periods=96, freq="h")
    with pytest.raises(InputError, match="AM and PM"):
        read_tracks(walk(time.strftime("%I:%M")).assign(date=time.strftime("%F")))
    with pytest.raises(InputError, match="AM and PM"):
        read_tracks(walk(time.strftime("%F %I:%M")))
