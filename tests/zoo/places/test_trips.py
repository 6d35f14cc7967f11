"""Trips and stopovers of an animal whose day is written out, and of the real booby and geese."""

import numpy as np
import pandas as pd
import pytest
from synthetic_fit import fit_of

import movezoo
from movezoo import InputError

NEST, ROCK = (50_000, 70_000), (50_000, 76_000)
# Minutes and metres from the nest: two trips north with a rest on a rock, and one that never ends.
DAY = [(0, 0, 0), (600, 0, 0), (660, 0, 6000), (780, 0, 6000), (840, 0, 0), (1400, 0, 0)]
DAY += [(1460, 0, 6000), (1640, 0, 6000), (1700, 0, 0), (2300, 0, 0), (2400, -10_000, 0)]
START = pd.Timestamp("2024-05-01", tz="UTC")


def bird(name="=bird"):
    minutes, (when, east, north) = np.arange(0, 2401, 10), np.transpose(DAY)
    x, y = (
        np.interp(minutes, when, axis) + at for axis, at in zip((east, north), NEST, strict=True)
    )
    x[20] += 1500  # a wild fix
    return pd.DataFrame(
        {"id": name, "time": START + pd.to_timedelta(minutes, "min"), "x": x, "y": y}
    )


def read(table, **options):
    return movezoo.read_tracks(table, crs="metres", keep="all", **options)


def since(times):
    return ((times - START) / pd.Timedelta("1min")).tolist()


def test_trips_and_stays_are_those_of_the_day():
    trips = movezoo.trips(read(bird()))
    assert trips.attrs["centres"] == {"=bird": list(NEST)}
    assert since(trips["start"]) == [600, 1400, 2300] and since(trips["end"]) == [840, 1700, 2400]
    assert trips["minutes"].tolist() == [240, 300, 100]
    assert trips["max_distance"].tolist() == [6000, 6000, 10_000]
    assert trips["distance"].tolist() == [12_000, 12_000, 10_000]
    assert trips["complete"].tolist() == [True, True, False]

    stays = movezoo.stopovers(read(bird()))
    assert since(stays["arrival"]) == [0, 660, 840, 1460, 1700]
    assert since(stays["departure"]) == [600, 780, 1400, 1640, 2300]
    expected = [[1, 1, 2, *NEST], [2, 1, 1, *ROCK], [1, 2, 2, *NEST], [2, 2, 1, *ROCK]]
    assert stays[["site", "visit", "revisits", "x", "y"]][:4].to_numpy().tolist() == expected


def test_a_gap_hides_a_departure_and_is_counted_within_a_trip():
    table = bird().drop([*range(50, 63), *range(148, 162)])
    trips = movezoo.trips(read(table))
    assert since(trips["start"]) == [630, 1400, 2300]
    assert trips["complete"].tolist() == [False, True, False]
    assert trips["gap_minutes"].tolist() == [0, 150, 0]


def test_a_fit_adds_the_time_in_each_state_and_a_centre_may_be_given():
    tracks = read(pd.concat([bird("a"), bird("b")]))
    moving = np.diff(tracks.xy, axis=0, prepend=tracks.xy[:1]).any(axis=1)
    chances = np.where(moving[:, None], [0.25, 0.75], [1.0, 0.0])
    fit = fit_of(tracks, 1 + moving, probability=chances)
    animals = pd.DataFrame({"id": ["a", "b"], "Nest X": [None, ROCK[0]], "Nest Y": [None, ROCK[1]]})
    trips = movezoo.trips(fit, animals=animals)
    assert trips.attrs["centres"] == {"a": list(NEST), "b": list(ROCK)}
    assert trips[["minutes_1", "minutes_2"]][:2].to_numpy().tolist() == [[150, 90], [210, 90]]
    assert since(movezoo.trips(fit, centre=ROCK)["start"])[:3] == [0, 780, 1640]
    for options, message in [
        ({"centre": NEST[::-1]}, "X,Y in that order"),
        ({"centre": "1;2"}, "must be X,Y"),
        ({"radius": 0}, "above 0"),
        ({"max_gap": 5}, "read already"),
    ]:
        with pytest.raises(InputError, match=message):
            movezoo.trips(fit, **options)


def test_the_command_s_trips_limit_what_is_read_and_can_be_shared(cli, tmp_path):
    bird().to_csv("bird.csv", index=False)
    flags = "bird.csv --crs metres --keep all --out trips.csv --stopovers stays.csv"
    status, text = cli(f"trips {flags} --no-locations")
    assert status == 0 and "3 trips, 2 of them complete" in text
    assert "50000" not in text + (tmp_path / "stays.csv").read_text()
    assert "\n'=bird,1," in (tmp_path / "trips.csv").read_text()
    tracks = read(tmp_path / "bird.csv", trips="trips.csv", max_gap=1e4)
    assert tracks.table.groupby("burst").size().tolist() == [25, 31, 11]
    assert tracks.record["dropped"] == {"outside_trips": 241 - 67}
    with pytest.raises(InputError, match="trips name none of the ids"):
        read(bird("other"), trips="trips.csv")
    assert cli(f"trips {flags} --plot map.svg")[0] == 0
    assert ">=bird<" in (tmp_path / "map.svg").read_text()
    assert cli(f"trips {flags} --plot map.svg --no-locations")[0] == 2
    assert "will not be replaced" in cli("trips bird.csv --out bird.csv")[1]


def test_the_booby_s_nest_and_the_geese_s_stop_in_iceland(real_data):
    trips = movezoo.trips(real_data / "studies" / "red_footed_booby.csv")
    np.testing.assert_allclose(*trips.attrs["centres"].values(), [72.4347, -7.2386], atol=2e-4)
    assert trips["complete"].sum() == 4
    stays = movezoo.stopovers(real_data / "studies" / "geese.csv.gz")
    longest = stays.loc[stays.groupby("id")["minutes"].idxmax()]
    assert longest["lon"].between(-24, -13).all() and longest["lat"].between(63, 67).all()
