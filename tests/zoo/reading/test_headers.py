"""What a header or a neighbouring column says of zones, signs and units."""

import numpy as np
import pandas as pd
import pyproj
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks

MADRID = "Europe/Madrid"


def wall(flock, zone, pattern="%Y-%m-%d %H:%M:%S"):
    return flock["time"].dt.tz_convert(zone).dt.strftime(pattern)


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("Time (GMT - 5)", "-05:00"),
        ("datetime [UTC\u22123:30]", "-03:30"),
        ("Time UTC+5.75", "+05:45"),
        ("timestamp_utc+0930", "+09:30"),
        ("Time (+02:00)", "+02:00"),
        ("Time (-7)", "-07:00"),
        ("Time (UT+3)", "+03:00"),
        ("time_UTC_minus_5", "-05:00"),
        ("DateTimeAKDT", "-08:00"),
        ("time_aest", "+10:00"),
        ("Local time (Europe/Madrid)", MADRID),
    ],
)
def test_a_zone_in_the_header(flock, same, name, zone):
    same(flock.drop(columns="time").assign(**{name: wall(flock, zone)}))


@pytest.mark.parametrize(
    ("name", "cell", "zone"),
    [
        ("tz", MADRID, MADRID),
        ("where", "America/Lima", "-05:00"),
        ("Time Zone", "UTC+3", "+03:00"),
        ("GMT", -3, "-03:00"),
        ("Hours from GMT", 8, "+08:00"),
        ("UTC", 0, "UTC"),
        ("offset", 5.5, "+05:30"),
        ("offset_h", -3.5, "-03:30"),
        ("utc_offset", 5.45, "+05:45"),
        ("UTC offset (min)", 600, "+10:00"),
        ("gmt_offset", -18000, "-05:00"),
        ("Zone", "PDT", "-07:00"),
    ],
)
def test_a_zone_in_a_column(flock, same, write, name, cell, zone):
    table = flock.assign(time=wall(flock, zone), **{name: cell})
    same(write(table))
    series = read_series(table.drop(columns="lat").rename(columns={"lon": "depth"}))
    assert (series.columns, series.table["time"].tolist()) == (("depth",), flock["time"].tolist())


def test_a_zone_may_change_between_rows_or_stand_in_a_title(flock, same, write):
    for pattern in ("%z", "%Z"):
        same(write(flock.assign(time=wall(flock, MADRID), tz=wall(flock, MADRID, pattern))))
    table = flock.assign(time=wall(flock, "-04:00")).to_csv(index=False)
    for title in ("Time zone: GMT-4", "All times are UTC-4", "GMT offset,-4,,"):
        same(write(f"Logger 12\n{title}\n{table}"))
    same(write(table.replace("\n", "\n,UTC-4,deg,deg\n", 1)))
    with pytest.raises(InputError, match=r"Atlantic Standard Time.*--timezone"):
        read_tracks(write("Time zone: Atlantic Standard Time\n" + table))


@pytest.mark.parametrize(
    "columns",
    [
        {"tz": np.linspace(-1, 1, 60)},
        {"offset": [1, 2, 3] * 20},
        {"Time Offset": 2, "LocNumber": range(60)},
        {"zone": "west"},
        {"zone": ["WEST"] * 30 + ["EAST"] * 30},
        {"timezone": "America/Lima", "local_time": "2022-10-29 16:00"},
    ],
)
def test_a_column_that_is_not_the_clocks_zone(flock, same, columns):
    same(flock.assign(time=wall(flock, "UTC"), **columns))


def test_the_flag_overrules_a_column_of_one_zone(flock):
    tracks = read_tracks(flock.assign(time=wall(flock, "UTC"), tz=MADRID)[:3], timezone="UTC")
    assert tracks.table["time"].tolist() == flock["time"][:3].tolist()
    assert "another zone in 'tz'" in tracks.record["warnings"][0]


def test_the_header_settles_the_order_of_a_date(flock, same):
    flock["time"] -= pd.Timedelta(days=25)
    for name, pattern in (("Date (dd/mm/yyyy)", "%d/%m/%Y %T"), ("date_MMDDYY", "%m/%d/%y %T")):
        same(flock.drop(columns="time").assign(**{name: wall(flock, "UTC", pattern)}))


@pytest.mark.parametrize("zone", ["IST", "EST/EDT", "ET", "GMT.05.30", "Pacific Standard Time"])
def test_an_unclear_zone_needs_the_flag(flock, same, zone):
    table = flock.drop(columns="time").assign(**{f"Time ({zone})": wall(flock, "+05:30")})
    with pytest.raises(InputError, match=f"{zone}.*--timezone"):
        read_tracks(table)
    same(table, timezone="Asia/Kolkata")


def test_local_time_with_no_zone_is_doubted(flock):
    table = flock.drop(columns="time").assign(local_time=wall(flock, "+02:00"))
    assert "--timezone" in read_tracks(table).record["warnings"][0]


def test_a_local_date_is_never_joined_to_a_utc_clock(flock, same):
    clocks = {"Date": wall(flock, "-03:00", "%F"), "Time (UTC)": wall(flock, "UTC", "%T")}
    table = flock.drop(columns="time").assign(**clocks)
    with pytest.raises(InputError, match="--timezone"):
        read_tracks(table)
    same(table.assign(Time=wall(flock, "-03:00", "%T")))
    local = table.rename(columns={"Date": "LMT_Date", "Time (UTC)": "UTC_Time"})
    same(local.assign(LMT_Time=wall(flock, "-03:00", "%T"))[["LMT_Time", *local]])
    same(table.assign(tz="-03:00"))
    same(table, timezone="-03:00")


@pytest.mark.parametrize("mark", ["-", "."])
def test_movebanks_timestamp_stays_in_utc(flock, same, mark):
    names = {"id": "individual-local-identifier", "lon": "location-long", "lat": "location-lat"}
    table = flock.drop(columns="time").rename(columns=names).assign(timestamp=wall(flock, "UTC"))
    table["study-local-timestamp"] = wall(flock, MADRID)
    table["study-timezone"] = "Central European Summer Time"
    table.columns = table.columns.str.replace("-", mark)
    assert "--timezone leaves it" in " ".join(same(table, timezone=MADRID)["notes"])
    same(table, timezone=MADRID, time="study-local-timestamp")
    series = read_series(table, columns="location-lat", timezone=MADRID)
    assert series.table["time"].tolist() == flock["time"].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"NS": "S", "EW": "W"},
        {"Lat hemisphere": "south", "Lon hemisphere": "west"},
        {"a": "s", "b": "w"},
        {"Hemisphere": "SW"},
    ],
)
def test_hemispheres_in_columns(flock, columns):
    table = read_tracks(flock.assign(lon=-flock["lon"], **columns)).table
    np.testing.assert_array_equal(table[["lon", "lat"]], flock[["lon", "lat"]] * [1, -1])


def test_a_letter_after_its_coordinate_and_one_that_is_unclear(flock, same):
    unsigned = flock.assign(lon=-flock["lon"], side="W")[["id", "time", "lon", "side", "lat"]]
    same(unsigned)
    flock["lon"] *= -1  # far from the meridian, changing letters are something else
    same(unsigned.assign(side=["E", "W"] * 30))
    with pytest.raises(InputError, match="'O' may be Ost or Oeste"):
        read_tracks(unsigned.drop(columns="side").assign(EW="O"))


def test_swapped_degrees_are_not_taken_for_degrees_and_minutes(flock):
    with pytest.raises(InputError, match="If they are swapped"):
        read_tracks(flock.assign(lon=flock["lat"], lat=flock["lon"] - 100))


@pytest.mark.parametrize("names", [("Lon_W", "Lat_S"), ("Longitude [°West]", "Latitude [°South]")])
def test_hemispheres_in_the_header(flock, names):
    unsigned = dict(zip(names, (-flock["lon"], flock["lat"]), strict=True))
    table = read_tracks(flock[["id", "time"]].assign(**unsigned)).table
    np.testing.assert_array_equal(table[["lon", "lat"]], flock[["lon", "lat"]] * [1, -1])


@pytest.mark.parametrize(
    ("lat", "label"), [(36.85, "{}"), (-33.1, "{}"), (50.1, "{}U"), (-33.1, "{} S"), (36.85, "{}S")]
)
def test_eastings_from_two_utm_zones_join(flock, lat, label):
    lon, lat = np.linspace(-6.02, -5.98, 60), lat + flock["lat"].to_numpy() - 36.85
    zone = np.where(lon < -6, 29, 30)
    xy = [
        pyproj.Proj(proj="utm", zone=z, south=b < 0, ellps="WGS84")(a, b)
        for z, a, b in zip(zone, lon, lat, strict=True)
    ]
    table = flock[["id", "time"]].assign(Zone=[*map(label.format, zone)])
    table[["Easting", "Northing"]] = xy
    found = read_tracks(table).table[["lon", "lat"]]
    np.testing.assert_allclose(found, np.c_[lon, lat], atol=1e-7)


def test_earth_centred_axes_become_degrees(flock, same):
    to_axes = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
    axes = to_axes.transform(flock["lon"], flock["lat"], np.full(60, 900))
    same(flock[["id", "time"]].assign(**{f"ECEF_{n}": a for n, a in zip("XYZ", axes, strict=True)}))


def test_units_of_errors_and_coordinates(flock):
    errors = {"Semi-major axis (km)": 1.5, "semi_minor_km": 0.2, "Ellipse orientation [rad]": np.pi}
    table = read_tracks(flock.assign(**errors, **{"Accuracy (ft)": 100})).table
    found = table.loc[0, ["semi_major", "semi_minor", "orientation", "accuracy"]]
    assert found.tolist() == pytest.approx([1500, 200, 180, 30.48])
    grid = pd.DataFrame({"time": flock["time"][:3], "x_km": [500, 500.3, 500.3]})
    tracks = read_tracks(grid.assign(**{"y (m)": [4e6, 4e6, 4e6 + 400], "x.sd (m)": 2}))
    assert tracks.table["x_sd"].tolist() == [2] * 3
    np.testing.assert_allclose(np.diff(tracks.xy, axis=0), [[300, 0], [0, 400]], atol=1e-6)
