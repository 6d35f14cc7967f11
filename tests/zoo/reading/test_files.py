"""Several files, other sources, refusals and limits."""

import gzip
import hashlib
import zipfile

import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.limits import LIMITS
from movezoo.reading.tracks import read_tracks

HEADER = "id,time,lon,lat\n"
ROW = "a,2022-01-01 10:00,4.5,50.1\n"


def test_a_folder_takes_ids_from_file_names_and_skips_other_files(flock, write):
    for name, fixes in flock.groupby("id"):
        path = write(fixes.drop(columns="id"), f"flock/{name}.csv")
    write('Collars, near 36.85 N.\n\n1. Ask "Ann, or Bo, or Cy.\n2, 3, 4\n', "flock/readme.txt")
    write(b"\xff\x00", "flock/._007.csv")
    tracks = read_tracks(path.parent)
    pd.testing.assert_frame_equal(tracks.table[list(flock)], flock)
    assert tracks.table.loc[30, ["file", "row"]].tolist() == ["Zoë.csv", 1]
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert {"name": "Zoë.csv", "sha256": digest} in tracks.record["inputs"]
    (warning,) = tracks.record["warnings"]
    assert "readme.txt" in warning and "skipped" in warning and "36.85" not in warning


def test_files_of_one_name_are_different_animals(flock, write, tmp_path):
    paths = [write(part.drop(columns="id"), f"{n}/gps.csv") for n, part in flock.groupby("id")]
    assert read_tracks(paths).table["id"].unique().tolist() == ["007/gps", "Zoë/gps"]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.relative_to(tmp_path))
    assert read_tracks(tmp_path / "all.zip").record["animals"] == 2


def test_the_file_name_can_replace_the_id_column(flock, write):
    paths = [write(part.assign(id="Track 1"), f"{name}.csv") for name, part in flock.groupby("id")]
    assert read_tracks(paths, id="file").table["id"].tolist() == flock["id"].tolist()


def test_an_id_that_counts_rows_is_passed_over(flock):
    tracks = read_tracks(flock.assign(id=flock.index, collar=flock["id"]))
    assert (tracks.record["columns"]["id"], tracks.record["animals"]) == ("collar", 2)
    assert "'id' differs in every row" in tracks.record["notes"][0]


def test_one_named_axis_is_paired_with_its_own_kind(flock):
    both = flock.assign(east=flock["lon"] * 9e4, northing=flock["lat"] * 1e5)
    assert read_tracks(both, x="east").record["columns"]["y"] == "northing"
    assert read_tracks(both, x="lon").record["columns"]["lat"] == "lat"


def test_overlapping_downloads_of_one_collar_merge(flock, write):
    tracks = read_tracks([write(flock[:20], "may.csv"), write(flock[10:], "june.csv")])
    pd.testing.assert_frame_equal(tracks.table[list(flock)], flock)
    assert tracks.record["dropped"] == {"repeated_time": 10}


def test_downloads_joined_end_to_end_repeat_their_header(flock, write):
    tracks = read_tracks(write(flock[:20].to_csv(index=False) + flock[20:].to_csv(index=False)))
    pd.testing.assert_frame_equal(tracks.table[list(flock)], flock)
    assert (tracks.record["rows"], tracks.table["row"][20]) == (60, 22)


def test_a_compass_letter_in_its_own_column_gives_the_sign(flock):
    unsigned = flock.assign(lon=-flock["lon"], **{"E/W": "W", "N/S": "N"})
    pd.testing.assert_frame_equal(read_tracks(unsigned).table[list(flock)], flock)


def test_longitudes_that_are_called_metres_get_a_warning(flock):
    assert "named as a longitude" in read_tracks(flock, crs="metres").record["warnings"][0]


def test_a_workbook_with_a_sheet_for_each_animal(flock, tmp_path):
    clock = flock["time"].dt.tz_localize(None)
    table = flock[["lon", "lat"]].assign(Date=clock.dt.normalize(), Time=clock.dt.time)
    with pd.ExcelWriter(tmp_path / "flock.xlsx") as book:
        pd.DataFrame({"About": ["Two ewes"]}).to_excel(book, sheet_name="Notes", index=False)
        for name, fixes in table.groupby(flock["id"]):
            fixes.to_excel(book, sheet_name=name, index=False)
    pd.testing.assert_frame_equal(read_tracks(tmp_path / "flock.xlsx").table[list(flock)], flock)


def test_a_dataframe_is_left_as_it_was_and_its_index_is_read(flock):
    frame = flock.assign(id=[7.0] * 30 + [8.0] * 30).set_index(["id", "time"])[::-1]
    before = frame.copy()
    table = read_tracks(frame).table
    pd.testing.assert_frame_equal(frame, before)
    assert table["id"].unique().tolist() == ["7", "8"]
    assert table["row"].tolist() == list(range(60, 0, -1))


def test_a_geodataframe_brings_its_own_system(flock):
    geopandas = pytest.importorskip("geopandas")
    points = geopandas.points_from_xy(flock["lon"], flock["lat"], crs="EPSG:4326")
    frame = geopandas.GeoDataFrame(flock[["id", "time"]], geometry=points)
    for system in ("EPSG:4326", "EPSG:3857"):
        assert read_tracks(frame.to_crs(system)).xy == pytest.approx(
            read_tracks(flock).xy, abs=1e-3
        )


def test_a_telonics_report(write):
    tracks = read_tracks(
        write(
            "Telonics Data Report\n\nCTN,700516A\nComment,\nReport Generated,2019.03.02\n\n"
            "Acquisition Time,GPS Fix Time,GPS Fix Attempt,GPS Latitude,GPS Longitude,"
            "GPS Horizontal Error,GPS Horizontal Dilution,Activity Count\n"
            "2019.02.01 00:00:48,2019.02.01 00:00:47,Succeeded,61.20101,-149.90001,6.5,1.2\n"
            "2019.02.01 01:00:00,,,,,,,31\n"
            "2019.02.01 02:03:00,2019.02.01 02:03:00,Failed\n"
            "2019.02.01 04:00:31,2019.02.01 04:00:30,Succeeded,61.20322,-149.90412,12,2.0\n",
            "700516A.csv",
        )
    )
    assert (tracks.record["first"], tracks.record["rows"]) == ("2019-02-01T00:00:47Z", 4)
    assert tracks.table[["id", "accuracy", "hdop", "row"]].to_numpy().tolist() == [
        ["700516A", 6.5, 1.2, 1],
        ["700516A", 12, 2, 4],
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_text_opens_as_windows_saves_it(flock, write, encoding):
    path = write(flock.to_csv(index=False).encode(encoding))
    assert read_tracks(path).table["id"].iloc[-1] == "Zoë"


def test_another_encoding_can_be_named(flock, write):
    path = write(flock.assign(id="Łoś " + flock["id"]).to_csv(index=False).encode("cp1250"))
    assert read_tracks(path, encoding="cp1250").table["id"].iloc[-1] == "Łoś Zoë"
    with pytest.raises(InputError, match="--encoding"):
        read_tracks(path, encoding="utf-8")


def test_other_columns_stay_and_give_way_to_fixed_names(flock, write):
    extra = flock.assign(burst="b", row=0.5, x=1, ring="0042", temperature="21")
    table = read_tracks(write(extra)).table
    assert table.iloc[0, 4:].to_dict() == {
        **{"burst": 0, "row": 1, "burst_original": "b", "row_original": 0.5, "x_original": 1},
        **{"ring": "0042", "temperature": 21},
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "no rows below its header"),
        (ROW * 3, {}, "no row of column names"),
        (HEADER + "a,2022-01-01 10:00,,\n", {}, "1 for failed fix"),
        (HEADER + ROW + "a,2022-01-01 11:00,about 4.5,50\n", {}, "row 2, column 'lon': 'about"),
        (HEADER + 'a,2022-01-01 11:00,"4,500",50\n', {}, "'4,500' is not one clear number"),
        (HEADER + ROW + "a,2022-01-01 11:00,4,5,50,1\n", {}, "row 2 has more cells"),
        (HEADER + ROW * 200 + "a,2022-01-01 11:00,4,5,50,1\n" * 20, {}, "row 201 has more cells"),
        ("time,lon,lat,note\n" + '2022-01-01,4,50,"lame\n' + "2022-01-02,4,50,\n", {}, "quote"),
        ("id,time,lon,lat,LAT\n" + "a,2022-01-01,4,50,51\n", {"y": "Lat"}, "Choose one with --y"),
        ("id,time,lon,lat,lat\n" + "a,2022-01-01,4,50,51\n", {}, "Choose one with --y"),
        ("id,time,a,b\n" + ROW, {}, "--x and --y"),
        (HEADER + ROW, {"id": "sheep"}, "no column 'sheep'. Check --id"),
        (HEADER + ROW, {"columns": "lon"}, "--columns does not apply to tracks"),
        (HEADER + ROW, {"max_gap": 0}, "--max-gap must be a number above 0"),
        (HEADER + ROW, {"crs": "UTM"}, "--crs 'UTM'"),
        (HEADER + ROW, {"crs": "EPSG:32630"}, "too small for WGS 84 / UTM zone 30N"),
        ("time,x,y,utm zone\n1,770000,4e6,29S\n2,231000,4e6,30S\n", {}, "--crs EPSG:32629 in"),
        (HEADER + "a,2022-01-01 11:00,4°70'W,50\n", {}, "4°70'W"),
        (HEADER + ROW, {"timezone": "Spain"}, "--timezone 'Spain'"),
        (HEADER + ROW, {"encoding": "ansii"}, "--encoding 'ansii'"),
        (HEADER + ROW, {"time_unit": "weeks"}, "--time-unit 'weeks'"),
        (HEADER + ROW, {"date_format": "DD/MM/YYYY"}, "--date-format 'DD/MM/YYYY'"),
        (HEADER + ROW, {"to": "soon"}, "--to 'soon'"),
    ],
)
def test_refusals_name_the_cause(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_tracks(write(text), **options)


def test_missing_and_unlike_files_are_refused(write, tmp_path):
    with pytest.raises(InputError, match=r"no file or folder .*absent"):
        read_tracks(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="different kinds of times"):
        read_tracks([write(HEADER + ROW), write(HEADER + "a,1,4.5,50\n", "b.csv")])


@pytest.mark.parametrize("limit", LIMITS)
def test_input_past_a_limit_is_refused(flock, write, monkeypatch, limit):
    packed = gzip.compress((HEADER + ROW * 1000).encode())
    monkeypatch.setitem(LIMITS, limit, {"columns": 3, "rows": 50}.get(limit, 1000))
    for path in (write(packed, "a.csv.gz"), write(flock.to_parquet(), "a.parquet")):
        with pytest.raises(InputError, match=f"more than {LIMITS[limit]:,} {limit}"):
            read_tracks(path)
