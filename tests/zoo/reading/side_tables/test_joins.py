"""A table of animals and a weather series."""

import numpy as np
import pandas as pd
import pytest

import movezoo

FIXES = pd.DataFrame(
    {
        "id": ["007"] * 3 + ["8"] * 3,
        "time": ["2024-05-01 10:00", "2024-05-01 10:30", "2024-05-02 09:00"] * 2,
        "x": 5000.0 + np.arange(6),
        "y": 5000.0,
        "note": "fix",
    }
)


def read(tmp_path, **options):
    for name in options.keys() & {"animals", "weather"}:
        (tmp_path / f"{name}.csv").write_text(options[name])
        options[name] = tmp_path / f"{name}.csv"
    return movezoo.read_tracks(FIXES, **options)


def test_animals_join_by_whichever_column_holds_the_ids(tmp_path):
    tracks = read(tmp_path, animals="sex;Oveja;mass;note\nf;8;41,5;a\nm;007;60;b\nf;9;38;c\n")
    assert tracks.table["sex"].tolist() == ["m"] * 3 + ["f"] * 3
    assert tracks.table["mass"].tolist() == [60] * 3 + [41.5] * 3
    assert tracks.table[["note", "note_animals"]].iloc[0].tolist() == ["fix", "b"]
    assert tracks.record["options"]["animals"] == "animals.csv"
    assert "no row for '007'" in read(tmp_path, animals="id,sex\n8,f\n").record["warnings"][0]


def test_weather_is_interpolated_but_not_across_long_gaps(tmp_path):
    text = (
        "time,temperature,sky\n2024-05-01T11:00+02:00,10,fog\n2024-05-01T12:00+02:00,NA,sun\n"
        "2024-05-01T13:00+02:00,14,rain\n2024-05-01T14:00+02:00,15,sun\n2024-05-03T00:00Z,9,fog\n"
    )
    tracks = read(tmp_path, weather=text)
    np.testing.assert_allclose(tracks.table["temperature"], [12, 13, np.nan] * 2)
    assert tracks.table["sky"].fillna("").tolist() == ["sun", "sun", ""] * 2
    assert "no reading near 2 of the rows" in tracks.record["warnings"][0]


def test_daily_weather_holds_for_its_local_day(tmp_path):
    text = "date,rain\n2024-04-30,1\n2024-05-01,5\n2024-05-02,0\n"
    tracks = read(tmp_path, weather=text, timezone="Pacific/Auckland")
    assert tracks.table["rain"].tolist() == [5, 5, 0] * 2


def test_weather_may_have_a_spreadsheets_serial_dates_and_either_kind_of_accent(tmp_path):
    text = "time,c,sky\n45413.25,0,se\u0301che\n45413.5,12,s\xe9che\n45414.25,3,s\xe9che\n"
    table = read(tmp_path, weather=text).table
    assert table["c"].tolist()[:2] == pytest.approx([8, 9])
    assert set(table["sky"]) == {"s\xe9che"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"animals": "id,sex\n8,f\n8,m\n"}, "row 2, column 'id': '8' has two different rows"),
        ({"animals": "id,sex\nq,f\n"}, "no column with the ids"),
        ({"animals": "id,sex\n"}, "no rows below its header"),
        ({"weather": "time,c\n"}, "no rows below its header"),
        ({"weather": "time,c\n2024-05-01,1\nTotal,1\n"}, "'Total' .* or remove its row"),
        ({"weather": "when,t2\nnoon,3\n"}, "no column of times"),
        ({"weather": "time,c\n2024-05-01 10:00,1\n2024-05-01 10:00,2\n"}, "Keep one station"),
        ({"weather": "time,c\n2023-05-01 10:00,1\n2023-05-01 11:00,2\n"}, "covers none"),
    ],
)
def test_a_table_that_cannot_join_says_why(tmp_path, options, message):
    with pytest.raises(movezoo.InputError, match=message):
        read(tmp_path, **options)
