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
]
NAMES = [
    ("id", "lon", "lat"),
    ("individual-local-identifier", "location-long", "location-lat"),
    ("Animal ID", "Longitude [°]", "Latitude [°]"),
    ("Collar", "Längengrad", "Breitengrad"),
    ("DeployID", "x", "y"),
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
    data = pick(text, text.rstrip("\r\n")).encode(pick("utf-8", "utf-8-sig"))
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
