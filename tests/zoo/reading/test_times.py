import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks


def read(*times, name="time", **options):
    return read_tracks(pd.DataFrame({name: times, "lon": 4.5, "lat": 50.0}), **options)


def moments(*times, **options):
    return read(*times, **options).table["time"].dt.strftime("%Y-%m-%d %H:%M").tolist()


def test_an_unsettled_date_order_shows_both_readings():
    dates = ("01/02/2024 10:00", "02/02/2024 10:00")
    with pytest.raises(InputError, match=r"01 February 2024 \(--date-format dmy.*02 January 2024"):
        read(*dates)
    assert moments(*dates, date_format="mdy") == ["2024-01-02 10:00", "2024-02-02 10:00"]


def test_one_date_settles_the_whole_file():
    assert moments("01/02/2024 10:00", "13/02/2024 9:30")[0] == "2024-02-01 10:00"
    assert moments("01/02/2024 10:00", "1/13/2024 9:30")[0] == "2024-01-02 10:00"
    assert moments("13/02/22 10:00", "14/02/22 10:00")[0] == "2022-02-13 10:00"


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("13/02/2024 10:00", "02/14/2024 10:00"), "mixes date orders"),
        (("22/02/13 10:00", "22/02/14 10:00"), "--date-format ymd"),
        (("10:00:00", "10:05:00"), "--time DATE,TIME"),
        (("2024-02-01 10:00", "2024-02-30 10:00"), "row 2, column 'time': '2024-02-30 10:00'"),
        (("2024-02-01 10:00", "2024-02-01 25:00"), "row 2"),
        (("2024-02-01 10:00 CST",), "'CST', which may be UTC-06:00 or UTC.08:00. Give --timezone"),
        ((0, 30, 60), "have no unit. Give it with --time-unit"),
        ((0.5, 1.5, 2.25), "have no unit"),
        ((2202130004, 2202130108, 2202130211), "--date-format %y%m%d%H%M"),
        ((44600, 44601), "--time-unit excel"),
        ((36000.025, 36000.05), "--time-unit excel"),
    ],
)
def test_unclear_times_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        read(*times)


def test_a_missing_zone_is_utc_and_says_so():
    assert "read as UTC" in " ".join(read("2024-06-01 10:00").record["notes"])
    assert "UTC" not in " ".join(read("2024-06-01 10:00Z").record["notes"])
    mixed = ("2024-06-01 10:00", "2024-06-01 10:00Z", "2024-06-02")
    assert moments(*mixed, timezone="Europe/Madrid") == [
        *("2024-06-01 08:00", "2024-06-01 10:00", "2024-06-01 22:00")
    ]


def test_a_zone_against_the_files_own_is_obeyed_with_a_warning():
    tracks = read("2024-06-01 10:00", name="GMT Time", timezone="+02:00")
    assert tracks.record["first"] == "2024-06-01T08:00:00Z"
    assert "keeps its times in GMT" in tracks.record["warnings"][0]


def test_daylight_saving_is_never_guessed():
    night = [f"2022-10-30 0{hour}:30" for hour in (1, 2, 2, 3)]
    assert read(*night, timezone="Europe/Madrid").clock.step.tolist() == [0, 60, 60, 60]
    record = read(night[0], night[1], night[3], timezone="Europe/Madrid").record
    assert record["dropped"] == {"no_time": 1}
    assert "daylight saving" in record["warnings"][0]
    with pytest.raises(InputError, match="did not occur in Europe/Madrid"):
        read("2022-03-27 02:30", timezone="Europe/Madrid")


def test_plain_numbers_keep_their_values_and_get_a_unit():
    tracks = read(5, 6, 7, 9)
    assert tracks.table["time"].tolist() == [5, 6, 7, 9]
    assert (tracks.clock.step.tolist(), tracks.record["time_unit"]) == ([0, 1, 1, 2], "step")
    for tracks in (read(0, 30, 60, time_unit="seconds"), read(0, 30, 60, name="Time (s)")):
        assert tracks.clock.step.tolist() == [0, 0.5, 0.5]
        assert not tracks.record["warnings"]


def test_a_failed_fix_may_have_any_time(write):
    path = write("time,lon,lat\n00/00/0000 00:00,0,0\n25/12/2020 10:00,4.5,50\n")
    assert read_tracks(path).record["dropped"] == {"failed_fix": 1}


def test_rows_may_stand_for_even_steps():
    walk = pd.DataFrame({"id": [*"aaabb"], "x": [5e5, 5.1e5, 5.2e5, 6e5, 6.1e5], "y": 4e6})
    with pytest.raises(InputError, match="--time row"):
        read_tracks(walk)
    steps, days = read_tracks(walk, time="row"), read_tracks(walk, time="row", time_unit="d")
    assert (steps.clock.step.tolist(), steps.record["time_unit"]) == ([0, 1, 1, 0, 1], "step")
    assert (days.scales.interval, days.record["time_unit"]) == (1440, "min")
    assert not steps.record["warnings"]
