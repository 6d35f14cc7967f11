"""What the reader sets aside by default, and what it must spare."""

import json

import numpy as np
import pandas as pd
import pytest

import movezoo
from movezoo.models.parts.errors import InputError
from movezoo.reading.tracks import read_tracks

KM = 1 / 111.2  # degrees of latitude


def grazer(name="a", fixes=600, minutes=5, seed=0, pace=80.0, error=5.0):
    """It rests and walks in turn, `pace` metres a step, at 12.3 E 45.6 N."""
    rng = np.random.default_rng(seed)
    walking = np.cumsum(rng.random(fixes) < 0.08) % 2 == 0
    moves = rng.gamma(2, pace / 2, fixes) * np.exp(1j * rng.normal(0, 0.8, fixes).cumsum())
    place = (moves * walking).cumsum() + error * rng.normal(size=(fixes, 2)) @ [1, 1j]
    time = pd.date_range("2022-01-01", periods=fixes, freq=f"{minutes}min", tz="UTC")
    lon, lat = 12.3 + place.real * KM / 700, 45.6 + place.imag * KM / 1000
    return pd.DataFrame({"id": name, "time": time, "lon": lon.round(6), "lat": lat.round(6)})


def lying(table, rows, at, seed=1):
    """The same table with these rows scattered about the place of row `at`."""
    table, place = table.copy(), table.loc[at, ["lon", "lat"]].to_numpy(float)
    noise = np.random.default_rng(seed).standard_t(3, (len(table.loc[rows]), 2))
    table.loc[rows, ["lon", "lat"]] = place + noise * KM * 0.006
    return table


def lost(table, **options):
    tracks = read_tracks(table, **options)
    return sorted({*range(len(table))} - {*tracks.table["row"] - 1})


@pytest.mark.parametrize("km", [4, 500, -6000])
@pytest.mark.parametrize(
    "wild",
    [[300], [0], [599], [1], [598], [0, 1, 2], [597, 598, 599], [50, 52, 54], [*range(400, 407)]],
)
def test_wild_fixes_are_set_aside(wild, km):
    table = grazer()
    clean = read_tracks(table.drop(index=wild))
    table.loc[wild, "lat"] += km * KM
    tracks = read_tracks(table)
    np.testing.assert_array_equal(tracks.xy, clean.xy)
    assert (tracks.record["dropped"], tracks.record["warnings"]) == ({"too_fast": len(wild)}, [])
    assert f"row {wild[0] + 1} of 'a'" in tracks.record["notes"][-1]
    assert not lost(table, keep="jumps")


@pytest.mark.parametrize("seed", range(5))
def test_many_wild_fixes_do_not_pass_for_the_animals_own_speed(seed):
    table, rng = grazer(seed=seed), np.random.default_rng(seed)
    wild = sorted({*rng.choice(600, 20), 200, 201, 202, 203})
    offset = 10 ** rng.uniform(0.7, 3, len(wild)) * np.exp(2j * np.pi * rng.random(len(wild)))
    table.loc[wild, ["lon", "lat"]] += np.c_[offset.real / 0.7, offset.imag] * KM
    assert lost(table) == wild


@pytest.mark.parametrize("wild", [299, 300])
def test_a_wild_fix_beside_a_long_gap_is_found(wild):
    table = grazer()
    table.loc[300:, "time"] += pd.Timedelta(days=20)
    table.loc[wild, "lat"] += 300 * KM
    assert lost(table) == [wild]


@pytest.mark.parametrize(
    ("minutes", "first", "kilometres"),
    [
        (180, 300, [180]),
        (60, 300, [180]),
        (180, 597, [180]),
        (60, 597, [60, 60, 60]),
        (60, 1, [60, 60, 60]),
        (60, 300, [60, 60, 60, -60, -60, -60]),
        (180, 300, [180, 0, 0, -180]),
        (10, 300, [36, 38, 37, 36]),  # a tailwind
    ],
)
def test_a_real_flight_is_spared(minutes, first, kilometres):
    table = grazer(minutes=minutes)
    for row, length in enumerate(kilometres, first):
        table.loc[row:, "lat"] += length * KM
    record = read_tracks(table).record
    assert (record["dropped"], record["bursts"], record["warnings"]) == ({}, 1, [])


def test_argos_error_is_spared():
    table, rng = grazer(minutes=2), np.random.default_rng(0)
    poor = rng.random(600) < 0.05
    table["argos_class"] = np.where(poor, "B", "3")
    table["lat"] += poor * rng.normal(0, 10 * KM, 600)
    table.loc[77, "lat"] += 900 * KM
    assert lost(table) == [77]


def test_an_impossible_step_between_sound_fixes_starts_a_burst():
    table = grazer()
    table.loc[250:, "lat"] += 1
    tracks = read_tracks(table)
    assert np.flatnonzero(tracks.clock.opens).tolist() == [0, 250]
    assert (len(tracks.xy), tracks.record["warnings"]) == (600, [])


def test_two_animals_under_one_id_lose_no_fixes():
    table = grazer()
    table.loc[::2, "lat"] += 1
    record = read_tracks(table).record
    assert not record["dropped"]
    assert "--id" in record["warnings"][0]


def test_a_collar_that_always_lies_still_is_left_out_and_named():
    still = lying(grazer("off"), slice(None), 0)
    table = pd.concat([grazer(), still], ignore_index=True)
    tracks = read_tracks(table)
    np.testing.assert_array_equal(tracks.xy, read_tracks(grazer()).xy)
    assert tracks.record["dropped"] == {"still_collar": 600}
    assert "'off' for 2.1 days" in tracks.record["notes"][-1]
    assert not lost(table, keep="still")
    with pytest.raises(InputError, match=r"every collar lies still.*--keep still"):
        read_tracks(still)


def test_the_last_days_of_a_dropped_collar_are_left_out_with_no_place_in_the_note():
    table = lying(grazer(minutes=60, pace=400), slice(480, None), 480)
    gone = lost(table)
    assert gone[-1] == 599 and 465 < gone[0] <= 481
    shared = json.dumps(read_tracks(table).record | {"projection": None})
    assert "lies still" in shared and "12.3" not in shared and "45.6" not in shared


def test_live_animals_that_stay_in_one_place_are_spared():
    hour = lying(grazer(fixes=60, minutes=1), slice(None), 0)
    nest = lying(lying(grazer(minutes=15), slice(100, 180), 100), slice(400, None), 100, seed=2)
    den = lying(grazer(minutes=60), slice(100, 500), 100)
    tortoise = grazer(minutes=30, pace=1.0, error=2.0)
    sitter = lying(grazer(minutes=10), slice(None), 0)
    sitter.loc[sitter.index % 100 > 95, "lat"] += 0.4 * KM  # it leaves to feed
    for table in (hour, nest, den, tortoise, sitter):
        assert "still_collar" not in read_tracks(table).record["dropped"]


@pytest.mark.parametrize("part", [slice(None), slice(100, 300), slice(None, None, 3)])
def test_a_track_entered_twice_counts_once(part):
    first, other = grazer("ewe"), grazer("ram", seed=1)
    table = pd.concat([first, other, first[part].assign(id="copy")], ignore_index=True)
    assert lost(table) == [*range(1200, len(table))]
    assert "all of 'copy', as 'ewe'" in read_tracks(table).record["notes"][-1]
    assert not lost(table, keep="copies")


def test_tracks_that_overlap_in_part_keep_their_own_fixes():
    whole = grazer()
    table = pd.concat([whole[:400], whole[350:].assign(id="b")], ignore_index=True)
    assert lost(table) == [*range(400, 450)]


def test_companions_whose_rounded_positions_often_agree_are_no_copies():
    pair = [grazer(name) for name in "ab"]
    pair[1]["lat"] += np.random.default_rng(3).normal(0, 0.1 * KM, 600)
    table = pd.concat(pair, ignore_index=True).round({"lon": 3, "lat": 3})
    assert table.duplicated(["time", "lon", "lat"]).sum() > 100
    assert not lost(table)


def test_the_order_parameter_is_not_moved_by_any_of_them():
    herd = pd.concat([grazer(name, seed=n) for n, name in enumerate("abc")], ignore_index=True)
    extra = [lying(grazer("off"), slice(None), 0), herd[:600].assign(id="twin")]
    spoilt = pd.concat([herd, *extra], ignore_index=True)
    spoilt.loc[900, "lat"] += 1
    pd.testing.assert_frame_equal(movezoo.order(spoilt), movezoo.order(herd.drop(index=900)))


def test_an_unknown_thing_to_keep_is_refused():
    with pytest.raises(InputError, match="--keep takes still, jumps"):
        read_tracks(grazer(), keep="stil")


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("awkward/sheep_wild.csv", {"too_fast": 1}),
        ("awkward/bogus.csv", {"too_fast": 3}),
        ("awkward/sheep_still.csv", {"still_collar": 350}),
        ("awkward/sheep_dup.csv", {"copied_track": 548}),
        ("studies/geese.csv.gz", {}),
        ("studies/red_footed_booby.csv", {}),
        ("formats/movebank_bats.csv", {}),
        ("formats/argos_harbour_seal.csv", {}),
    ],
)
def test_the_samples_lose_only_what_is_wrong(samples, name, dropped):
    found = read_tracks(samples / name).record["dropped"]
    screened = found.keys() & {"too_fast", "still_collar", "copied_track"}
    assert {reason: found[reason] for reason in screened} == dropped
