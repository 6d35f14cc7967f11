from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from movezoo.reading.tracks import read_tracks


@pytest.fixture
def samples():
    folder = Path(__file__).resolve().parents[4] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the sample data are absent")
    return folder


@pytest.fixture
def flock():
    """Two animals, with 30 fixes each about 20 minutes apart, through Madrid's repeated hour."""
    rng = np.random.default_rng(1)
    seconds = rng.integers(1150, 1250, (2, 30)).cumsum(axis=1).ravel()
    walk = rng.normal(0, 3e-4, (2, 2, 30)).cumsum(axis=2).reshape(2, -1)
    return pd.DataFrame(
        {
            "id": np.repeat(["007", "Zoë"], 30),
            "time": pd.Timestamp("2022-10-29 21:00", tz="UTC") + pd.to_timedelta(seconds, "s"),
            "lon": (walk[0] - 4.97).round(6),
            "lat": (walk[1] + 36.85).round(6),
        }
    ).astype({"time": "datetime64[us, UTC]"})


@pytest.fixture
def write(tmp_path):
    """Save lines, bytes or a table under a name, and return the path."""

    def write(content, name="collar.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def same(flock):
    """Assert that a source reads as the flock, without any rows that are to be `lost`."""

    def same(source, lost=(), **options):
        tracks, kept = read_tracks(source, **options), flock.drop(index=list(lost))
        assert tracks.table[["id", "time"]].to_dict("list") == kept[["id", "time"]].to_dict("list")
        np.testing.assert_allclose(tracks.table[["lon", "lat"]], kept[["lon", "lat"]], atol=2e-6)
        assert not tracks.record["warnings"]
        return tracks.record

    return same
