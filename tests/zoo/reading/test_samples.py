"""Real exports, against counts that were made without movezoo."""

import json

import numpy as np
import pandas as pd
import pytest

from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks


def test_every_export_reads_as_expected_with_no_options(samples):
    expected = json.loads((samples / "formats" / "expected.json").read_text())["files"]
    for name, facts in expected.items():
        tracks = read_tracks(samples / "formats" / name)
        record, table = tracks.record, tracks.table
        drops = {
            "failed_fix": facts["rows_missing_position_or_time"],
            "repeated_time": facts["duplicate_extra_rows"],
        }
        assert record["dropped"] == {why: count for why, count in drops.items() if count}, name
        assert (record["rows"], record["animals"]) == (facts["rows"], facts["animals"]), name
        assert record["fixes"] == len(table) == facts["unique_fixes"], name
        assert (record["first"], record["last"]) == (facts["first_time"], facts["last_time"]), name
        assert record["columns"] == facts["columns"], name
        for column, key in (("lon", "x_range"), ("lat", "y_range")):
            low, high = facts[key]
            assert low - 1e-9 <= table[column].min() <= table[column].max() <= high + 1e-9, name
            if not facts["duplicate_extra_rows_at_another_position"]:
                assert table[column].agg(["min", "max"]).tolist() == pytest.approx([low, high])
        json.dumps(record, allow_nan=False)


def test_every_form_reads_as_the_clean_file(samples):
    clean = read_tracks(samples / "forms" / "clean.csv")
    for path in (samples / "forms" / "same").iterdir():
        tracks = read_tracks(path)
        late = clean.table["time"] - tracks.table["time"]
        assert late.abs().max().total_seconds() <= (59 if "minute" in path.name else 0), path.name
        assert (tracks.record["animals"], tracks.record["warnings"]) == (2, []), path.name
        np.testing.assert_allclose(tracks.xy, clean.xy, atol=0.3, err_msg=path.name)


def test_rows_join_back_onto_the_file(samples):
    path = samples / "formats" / "movebank_buffalo_duplicates.csv.gz"
    table = read_tracks(path).table
    own = pd.read_csv(path).iloc[table["row"] - 1]
    np.testing.assert_array_equal(own["event-id"], table["event-id"])
    np.testing.assert_allclose(own["location-long"], table["lon"], rtol=1e-15)


def test_trials_on_a_local_grid(samples):
    path = samples / "groups" / "sheep_dog.csv.gz"
    tracks = read_tracks(path, burst="trial,drive", time_unit="s")
    assert (tracks.record["fixes"], tracks.record["bursts"]) == (136_896, 29 * 16)
    assert tracks.scales.interval == pytest.approx(0.1 / 60)
    assert tracks.scales.rounding == pytest.approx(0.001 / 12**0.5)
    assert tracks.scales.distance == pytest.approx(0.1075, rel=0.01)


def test_tracks_with_no_times(samples):
    assert read_tracks(samples / "tracks" / "elk.csv", time="row").record["fixes"] == 735


def test_a_series_with_holes(samples):
    series = read_series(samples / "groups" / "fish_polarisation.csv", time_unit="s")
    assert series.columns == ("mx", "my")
    assert series.record["dropped"] == {"missing_value": 11}  # in a gap that ends a burst
    assert np.isnan(series.values).any(axis=1).sum() == 5
    assert series.scales.interval == pytest.approx(0.12 / 60)
