"""A clean table reads back the same however it is written, and damage is refused by name."""

import contextlib
import csv
import gzip
import io
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks

EXCEL_ZERO, UNIX_ZERO = pd.Timestamp("1899-12-30", tz="UTC"), pd.Timestamp(0, tz="UTC")
MADRID = "Europe/Madrid"


def written(pattern, zone="UTC"):
    return lambda time: time.dt.tz_convert(zone).dt.strftime(pattern)


def numbers(pattern):
    """Without the leading zeros, as a spreadsheet leaves them."""
    return lambda time: time.dt.strftime(pattern).astype(int)


def parts(**patterns):
    return {name: numbers(pattern) for name, pattern in patterns.items()}


def since_midnight(unit):
    return lambda time: (time - time.dt.normalize()) / pd.Timedelta(1, unit)


def angle(form, letters):
    """Whole degrees {d}, then minutes {m} or whole minutes {w} and seconds {s}."""

    def spelt(value):
        d, m = divmod(round(60 * abs(value), 7), 60)
        signs = {"letter": letters[value < 0], "sign": "-" * (value < 0)}
        return form.format(d=int(d), m=m, w=int(m), s=60 * (m % 1), size=abs(value), **signs)

    return spelt


# The columns of a spelling of time, and the options that it needs.
TIMES = [
    ({"timestamp": written("%Y-%m-%dT%H:%M:%SZ")}, {}),
    ({"time": written("%Y-%m-%d %H:%M:%S.000")}, {}),
    ({"Date time": written("%Y-%m-%dT%H:%M:%S%z", MADRID)}, {}),
    ({"time": written("%d/%m/%Y %H:%M:%S %z", "Asia/Kolkata")}, {}),
    ({"time": written("%Y-%m-%d %H:%M:%S", MADRID)}, {"timezone": MADRID}),
    ({"time": written("%Y-%m-%d %H:%M:%S", "-03:30")}, {"timezone": "UTC-03:30"}),
    ({"Time (UTC+2)": written("%Y-%m-%d %H:%M:%S", "+02:00")}, {}),
    ({"Date": written("%d.%m.%Y"), "Time": written("%H:%M:%S")}, {}),
    ({"Fecha": written("%d/%m/%y"), "Hora": written("%H:%M:%S")}, {"date_format": "dmy"}),
    ({"UTC_Date": written("%m/%d/%y"), "UTC_Time": written("%I:%M:%S %p")}, {}),
    ({"date": written("%Y-%m-%d"), "time": written("%Y-%m-%d %H:%M:%S")}, {}),
    ({"Date": written("%H:%M:%S %d-%b-%Y")}, {}),
    ({"GPS Fix Time": written("%Y.%m.%d %H:%M:%S")}, {}),
    ({"time": written("%B %d, %Y %I:%M:%S %p")}, {}),
    ({"time": written("%Y%m%d%H%M%S")}, {}),
    ({"date": written("%Y%m%d"), "time": written("%H%M%S")}, {}),
    ({"date": lambda time: (time - EXCEL_ZERO).dt.days, "time": written("%H:%M:%S")}, {}),
    ({"when": written("%j/%Y %Hh%M.%S")}, {"time": "when", "date_format": "%j/%Y %Hh%M.%S"}),
    ({"time": lambda time: (time - UNIX_ZERO) // pd.Timedelta("1s")}, {}),
    ({"time": lambda time: (time - UNIX_ZERO) // pd.Timedelta("1ms")}, {}),
    ({"Date & Time [GMT]": lambda time: ((time - EXCEL_ZERO) / pd.Timedelta("1D")).round(6)}, {}),
    ({"time": lambda time: (time - EXCEL_ZERO) / pd.Timedelta("1D")}, {}),
    ({"time": lambda time: (time - UNIX_ZERO) / pd.Timedelta("1D") + 719_529}, {}),
    (parts(Yr="%y", Mo="%m", Day="%d", Hr="%H", Min="%M", Sec="%S"), {}),
    (parts(GPS_Year="%Y", GPS_Month="%m", GPS_Day="%d", GPS_Time="%H%M%S"), {}),
    (parts(year="%Y", day="%d") | {"month": written("%B"), "time": written("%T")}, {}),
    (parts(year="%Y", doy="%j", hour="%H", minute="%M", second="%S"), {}),
    (parts(year="%Y") | {"yday": lambda t: t.dt.day_of_year + since_midnight("D")(t)}, {}),
    (parts(date="%Y%m%d", hhmmss="%H%M%S"), {}),
    ({"date": written("%F"), **parts(hour="%I", minute="%M", second="%S"), "m": written("%p")}, {}),
    ({"date": written("%F"), "seconds since midnight": since_midnight("s")}, {}),
    ({"date": written("%F"), "time": since_midnight("s")}, {}),
    ({"date": written("%F"), "time": since_midnight("D")}, {}),
    ({"date": written("%F"), "hour": since_midnight("h")}, {}),
    ({"date": written("%m/%d/%Y"), "time": written("%I:%M:%S"), "AM/PM": written("%p")}, {}),
    ({"time": written("%a, %d %b %Y %H:%M:%S GMT")}, {}),
    ({"time": written("%a %b %d %H:%M:%S %Z %Y", MADRID)}, {}),
    ({"time": written("%Y%m%dT%H%M%SZ")}, {}),
    ({"time": written("%d-%m-%Y %Hh%Mm%Ss")}, {}),
    ({"time": written("%d%b%Y:%H:%M:%S")}, {}),
    ({"time": written("%Y:%m:%d %H:%M:%S")}, {}),
    ({"Date (GMT - 5)": written("%F", "-05:00"), "Time": written("%T", "-05:00")}, {}),
    ({"time": written("%F %T", "+09:30"), "UTC offset": lambda time: 9.5}, {}),
]
ANGLES = [
    "{d}°{m:.7f}'{letter}",
    "{letter} {d}º {w}\u2032 {s:.6f}\u2033",
    "{sign}{d} {m:.7f}",
    "{d}:{w:02}:{s:09.6f}{letter}",
    "{d}d{w}m{s:.6f}s{letter}",
    "{d}{m:010.7f}{letter}",
    "{size}° {letter}",
]
NAMES = [
    ("id", "lon", "lat"),
    ("individual-local-identifier", "location-long", "location-lat"),
    ("Animal ID", "Longitude [°]", "Latitude [°]"),
    ("Collar", "Längengrad", "Breitengrad"),
    ("DeployID", "x", "y"),
    ("idCollar", "GPS_Lon_WGS84", "GPS_Lat_WGS84"),
    ("Tag No.", "longitude_deg", "latitude_deg"),
]
TITLES = [[], [["Flock; 2022, export"], []], [["Name", "CatLog"], ["Date", "2023-01-01"], ["---"]]]


def spell(table, rng):
    """The bytes of `table` as someone might save it, and the file's suffix."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    separator = pick(",", ";", "\t", "|")
    comma, space, case = separator != "," and pick(0, 1), pick("", " "), pick(str, str.upper)
    table = table.iloc[:: pick(1, -1), rng.permutation(table.shape[1])].assign(note="")
    rows = [[case(name) + space for name in table]]
    for row in table.itertuples(index=False):
        cells = [str(v).replace(".", ",") if comma and type(v) is float else str(v) for v in row]
        rows.append([space + cell for cell in cells])
    if pick(0, 1):
        rows[5].pop()
    rows.insert(8, pick([], [""] * table.shape[1], ["  "]))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=pick("\n", "\r\n", "\r"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows(pick(*TITLES) + rows)
    text = unicodedata.normalize(pick("NFC", "NFD"), text.getvalue())
    windows = ["cp1252"] * all(ord(letter) < 256 for letter in text)
    data = pick(text, text.rstrip("\r\n")).encode(pick("utf-8", "utf-8-sig", "utf-16", *windows))
    return pick((data, ".csv"), (data, ".TXT"), (gzip.compress(data), ".csv.gz"))


@pytest.mark.parametrize("seed", range(60))
def test_any_spelling_reads_back_the_same(flock, write, seed):
    rng = np.random.default_rng(seed)
    times, options = TIMES[seed % len(TIMES)]
    names = dict(zip(["id", "lon", "lat"], NAMES[rng.integers(len(NAMES))], strict=True))
    turn = 360 * rng.integers(2)
    table = flock.drop(columns="time").assign(lon=(flock["lon"] + turn).round(6))
    table = table.rename(columns=names).assign(**{n: f(flock["time"]) for n, f in times.items()})
    data, suffix = spell(table, rng)

    tracks, clean = read_tracks(write(data, "collar" + suffix), **options), read_tracks(flock)
    pd.testing.assert_frame_equal(tracks.table[["id", "time"]], flock[["id", "time"]])
    np.testing.assert_allclose(tracks.xy, clean.xy, atol=1e-6)
    assert tracks.scales == pytest.approx(clean.scales)
    assert (tracks.record["rows"], tracks.record["dropped"]) == (60, {})

    values = [names["lon"], names["lat"]]
    series = read_series(write(data, "series" + suffix), columns=values, **options)
    np.testing.assert_array_equal(series.values, table[values])
    pd.testing.assert_series_equal(series.table["time"], flock["time"])


@pytest.mark.parametrize("seed", range(2 * len(ANGLES)))
def test_any_spelling_of_angles_reads_back_the_same(flock, same, write, seed):
    form = ANGLES[seed % len(ANGLES)]
    table = flock.assign(
        lon=flock["lon"].map(angle(form, "EW")), lat=flock["lat"].map(angle(form, "NS"))
    )
    data, suffix = spell(table, np.random.default_rng(seed))
    same(write(data, "collar" + suffix))


def test_month_and_minute_may_share_a_name(flock, same):
    patterns = parts(YYYY="%Y", MM="%m", DD="%d", hh="%H", mm="%M", ss="%S")
    same(flock.drop(columns="time").assign(**{n: f(flock["time"]) for n, f in patterns.items()}))


def test_degrees_and_minutes_may_have_a_column_each(flock, same):
    table = flock[["id", "time"]].assign(lon_deg=-4, lon_min=60 * (-4 - flock["lon"]))
    same(table.assign(lat_deg=36, lat_min=60 * (flock["lat"] - 36)))


def formats(flock):
    text = flock.to_csv(index=False).encode()
    archive, book = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(zipfile.ZipInfo("export/flock.csv"), text)
    flock.assign(time=flock["time"].dt.tz_localize(None)).to_excel(book, index=False, startrow=2)
    point = '<trkpt lon="{0.lon}" lat="{0.lat}"><time>{0.time:%Y-%m-%dT%H:%M:%SZ}</time></trkpt>'
    tracks = "".join(
        f"<trk><name>{name}</name><trkseg>{''.join(map(point.format, fixes.itertuples()))}"
        "</trkseg></trk>"
        for name, fixes in flock.groupby("id")
    )
    return {
        ".csv": text,
        ".tsv": flock.to_csv(index=False, sep="\t", date_format="%d/%m/%Y %H:%M:%S").encode(),
        ".csv.gz": gzip.compress(text, mtime=0),
        ".zip": archive.getvalue(),
        ".xlsx": book.getvalue(),
        ".parquet": flock.to_parquet(),
        ".gpx": f'<gpx xmlns="http://www.topografix.com/GPX/1/1">{tracks}</gpx>'.encode(),
    }


def test_every_format_reads_back_the_same(flock, write):
    for suffix, data in formats(flock).items():
        table = read_tracks(write(data, "collar" + suffix)).table
        pd.testing.assert_frame_equal(table[list(flock)], flock, obj=suffix)


@pytest.mark.parametrize("seed", range(20))
def test_damaged_bytes_are_read_or_refused(flock, write, seed):
    rng = np.random.default_rng(seed)
    for suffix, whole in formats(flock).items():
        at, length = rng.integers(len(whole) >> seed % 5), rng.integers(1, 20)
        noise = rng.choice(list(b'",;\n\0 -.:0123456789eZ\xff'), length).astype("uint8").tobytes()
        damaged = [whole[:at], whole[:at] + noise + whole[at:], whole[:at] + whole[at + length :]]
        damaged.append(whole[:at] + noise[:1] + whole[at + 1 :])
        with contextlib.suppress(InputError):
            data = (read_tracks, read_series)[seed % 3 == 0](write(damaged[seed % 4], "a" + suffix))
            assert np.isfinite(data.xy if hasattr(data, "xy") else data.values).all()
