"""Columns are chosen so that the reading is physically possible."""

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks

NOISE = np.random.default_rng(0).normal(0, 0.2, (3, 60))
AXES = {"X": NOISE[0], "Y": NOISE[1], "Z": 1 + NOISE[2] / 4}


def apart(flock, degrees):
    """The two animals on one schedule, a minute out of step and so far from each other."""
    time = flock["time"][:30]
    time = pd.concat([time, time + pd.Timedelta("1min")]).array
    return flock.assign(time=time, lon=flock["lon"] + np.repeat([0, degrees], 30))


def gpx(name, fixes):
    point = '<trkpt lon="{0.lon}" lat="{0.lat}"><time>{0.time:%Y-%m-%dT%H:%M:%SZ}</time></trkpt>'
    points = "".join(map(point.format, fixes.itertuples()))
    return f"<trk><name>{name}</name><trkseg>{points}</trkseg></trk>"


@pytest.mark.parametrize("names", [("gps_lon_dd", "gps_lat_dd"), ("raw lon fix", "raw lat fix")])
def test_an_accelerometers_axes_are_not_positions(flock, same, names):
    same(flock.assign(**AXES).rename(columns=dict(zip(["lon", "lat"], names, strict=True))))
    with pytest.raises(InputError, match=r"accelerometer.*--x and --y"):
        read_tracks(flock[["id", "time"]].assign(**AXES))


def test_noise_called_x_and_y_gives_way_to_a_track(flock, same):
    counts = flock.assign(X=(128 + 90 * NOISE[0]).round(), Y=(128 + 90 * NOISE[1]).round())
    same(counts.rename(columns={"lon": "raw_lon", "lat": "raw_lat"}))
    grid = counts.rename(columns={"lon": "UTM_E", "lat": "UTM_N"})
    assert read_tracks(grid, crs="metres").record["columns"]["x"] == "UTM_E"


def test_the_site_and_a_sparse_pair_give_way_to_the_fixes(flock):
    grid = flock.assign(easting=5e5 + 9e4 * flock["lon"], northing=1e5 * flock["lat"])
    assert read_tracks(grid.assign(lon=-5.0, lat=37.0)).record["columns"]["x"] == "easting"
    grid.loc[5:, ["lon", "lat"]] = np.nan
    with pytest.raises(InputError, match=r"5 positions in 'lon'.*60 in 'easting'.*--x and --y"):
        read_tracks(grid)


@pytest.mark.parametrize("name", ["ID_collar", "CollarSerialNo", "Logger Nr.", "animal_code"])
def test_an_id_may_carry_qualifiers(flock, same, name):
    same(flock.rename(columns={"id": name}))


def test_an_unknown_column_that_stops_teleporting_is_the_id(flock):
    table = apart(flock, 1).rename(columns={"id": "ewe"}).sort_values("time")
    record = read_tracks(table.assign(sky=np.resize([*"abc"], 60))).record
    assert (record["columns"]["id"], record["animals"], record["fixes"]) == ("ewe", 2, 60)
    assert read_tracks(table, id="file").record["animals"] == 1


@pytest.mark.parametrize(("degrees", "order"), [(0.02, "time"), (0, "ewe")])
def test_a_column_that_may_be_the_id_is_shown(flock, degrees, order):
    table = apart(flock, degrees).rename(columns={"id": "ewe"}).sort_values([order, "time"])
    with pytest.raises(InputError, match=r"--id 'ewe' if it does.*--id 'file'"):
        read_tracks(table)


def test_animals_that_keep_together_show_in_their_schedules(flock):
    table = apart(flock, 0).rename(columns={"id": "ewe"})
    table[["lon", "lat"]] = np.tile(flock[["lon", "lat"]][:30], (2, 1)) + 2e-4 * 5 * NOISE[:2].T
    with pytest.raises(InputError, match=r"schedule of its own.*--id 'ewe'"):
        read_tracks(table.sort_values("time"))


def test_a_herds_name_gives_way_to_its_collars(flock):
    table = apart(flock, 1).assign(collar=flock["id"], id="herd A")
    assert read_tracks(table).record["columns"]["id"] == "collar"


def test_a_counter_of_fixes_is_not_the_id(flock, same):
    counted = flock.rename(columns={"id": "animal"}).assign(ID=np.tile(np.arange(30), 2))
    assert "'ID' numbers fixes" in " ".join(same(counted)["notes"])
    daily = flock[:30].assign(id=np.arange(30) % 10)
    with pytest.raises(InputError, match=r"10 animals \(--id 'id'\).*--id 'file'"):
        read_tracks(daily)


@pytest.mark.parametrize("seconds", [0, 2])
def test_numbered_animals_that_keep_together_are_not_a_counter(seconds):
    rng, (fix, animal) = np.random.default_rng(0), np.divmod(np.arange(240), 12)
    xy = 5e5 + rng.normal(0, 300, (20, 2)).cumsum(axis=0)[fix] + rng.normal(0, 10, (240, 2))
    time = pd.Timestamp("2024") + pd.to_timedelta(3600 * fix + seconds * animal, "s")
    table = pd.DataFrame({"id": animal + 1, "time": time, "x": xy[:, 0], "y": xy[:, 1]})
    assert read_tracks(table).record["animals"] == 12


def test_labels_of_states_do_not_split_one_animal(flock):
    state = np.random.default_rng(0).integers(2, size=30)
    one = flock[:30].drop(columns="id").assign(label=np.array(["rest", "walk"])[state])
    assert read_tracks(one).record["animals"] == 1
    series = one[["time", "label"]].assign(depth=100 * state + NOISE[0, :30])
    assert read_series(series).record["animals"] == 1


def test_sparse_ids_and_times_are_shown_beside_full_ones(flock):
    sparse = flock.index % 6 == 3
    with pytest.raises(InputError, match=r"10 rows in 'id'.*60 in 'collar'.*--id"):
        read_tracks(flock.assign(collar=flock["id"], id=flock["id"].where(sparse)))
    with pytest.raises(InputError, match=r"10 times in 'timestamp'.*60 in 'time'.*--time"):
        read_tracks(flock.assign(timestamp=flock["time"].where(sparse)))


def test_an_id_may_stand_on_each_animals_first_row(flock, same, write):
    for mark in ("", '"'):
        same(write(flock.assign(id=flock["id"].mask(flock["id"].duplicated(), mark))))


def test_ids_that_differ_in_case_are_one_animal_only_on_one_schedule(flock, same):
    same(flock.assign(id=flock["id"].mask(flock.index > 50, "ZOË")))
    assert read_tracks(apart(flock, 1).assign(id=[*"a" * 30, *"A" * 30])).record["animals"] == 2


@pytest.mark.parametrize("title", ["ACTIVE LOG", "Current Track: 29 OCT 2022", "Paseo"])
def test_tracks_of_one_name_in_two_files_are_two_animals(flock, write, title):
    parts = apart(flock, 1).groupby("id")
    paths = [write(f"<gpx>{gpx(title, fixes)}</gpx>", f"{name}.gpx") for name, fixes in parts]
    assert read_tracks(paths).table["id"].tolist() == flock["id"].tolist()


def test_tracks_of_one_name_in_one_file_are_one_animal_if_one_could_leave_them(flock, write):
    for table, animals in ((flock[:30], 1), (apart(flock, 1), 2)):
        half = len(table) // 2
        text = gpx("ACTIVE LOG 001", table[:half]) + gpx("ACTIVE LOG 002", table[half:])
        assert read_tracks(write(f"<gpx>{text}</gpx>", "a.gpx")).record["animals"] == animals


@pytest.mark.parametrize("name", ["FixTime", "T", "time"])
def test_other_numbers_are_not_the_clock_of_a_date_in_parts(flock, same, name):
    time = flock["time"].dt
    parts = {part: getattr(time, part) for part in ("year", "day_of_year", "hour", "minute")}
    other = {"second": time.second, name: np.random.default_rng(0).integers(1, 24, 60)}
    same(flock.drop(columns="time").assign(**parts, **other))


def test_a_date_or_hour_that_was_cut_from_the_time_does_not_replace_it(flock, same):
    time = flock["time"].dt
    table = flock.drop(columns="time").assign(date=time.strftime("%F"))
    same(table.assign(hour=time.hour, fix_time=time.strftime("%F %T")))
    with pytest.raises(InputError, match=r"repeat a time in 'date', but differ in 'HMS'.*--time"):
        read_tracks(table.assign(HMS=time.strftime("%T")))


def test_a_fraction_of_a_day_under_the_name_of_a_clock(flock, same):
    day = flock["time"].dt.floor("D")
    clock = {"Time (hh:mm:ss)": (flock["time"] - day) / pd.Timedelta("1D")}
    same(flock.drop(columns="time").assign(Date=day.dt.strftime("%F"), **clock))


@pytest.mark.parametrize("words", ["No Sats", "batt drain", "GPS fix failed (2)"])
def test_any_number_of_failed_fixes_may_be_written_in_words(flock, same, words):
    table = flock.assign(lat=flock["lat"].astype("str").mask(flock.index % 6 == 3, words))
    assert same(table, lost=range(3, 60, 6))["dropped"] == {"failed_fix": 10}


def test_an_id_with_a_stray_full_stop(flock, same):
    same(flock.assign(id=flock["id"].mask(flock.index == 40, "Zoë.")))
