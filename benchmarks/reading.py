"""Time and memory of `read_tracks`, beside `pandas.read_csv` on the same file.

    uv run python benchmarks/reading.py [ROWS]

Every reading is done in a fresh process, so that its peak memory is its own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ANIMALS = 58
REPEATS = 3
KINDS = ("sorted", "shuffled", "day first")


def write_flock(path: Path, rows: int, kind: str) -> None:
    """Fixes about five minutes apart, of which 1% failed and 0.1% repeat a time."""
    rng = np.random.default_rng(0)
    shape = (ANIMALS, -(-rows // ANIMALS))
    seconds = (rng.integers(290, 320, shape) * (rng.random(shape) > 0.001)).cumsum(axis=1)
    walk = rng.normal(0, 2e-4, (2, *shape)).cumsum(axis=2).reshape(2, -1)
    walk[:, rng.random(walk.shape[1]) < 0.01] = np.nan
    table = pd.DataFrame(
        {
            "id": np.repeat([f"sheep{number:02}" for number in range(ANIMALS)], shape[1]),
            "time": np.datetime_as_string(
                np.datetime64("2022-02-01T00:00:00") + seconds.ravel(), timezone="UTC"
            ),
            "lon": (walk[0] - 4.97).round(6),
            "lat": (walk[1] + 36.85).round(6),
        }
    ).head(rows)
    if kind == "day first":
        table["time"] = table["time"].str.replace(
            r"(....)-(..)-(..)T(.*)Z", r"\3/\2/\1 \4", regex=True
        )
    (table.sample(frac=1, random_state=0) if kind == "shuffled" else table).to_csv(
        path, index=False
    )


def measure(path: Path, kind: str, baseline: bool) -> tuple[float, float, float]:
    """Seconds by the clock and of CPU for one reading, and the peak GB with the imports."""
    from movezoo.reading.tracks import read_tracks

    start, busy = time.perf_counter(), time.process_time()
    if baseline:
        pd.read_csv(path, parse_dates=["time"], dayfirst=kind == "day first")
    else:
        read_tracks(path, date_format="dmy" if kind == "day first" else None)
    seconds, busy = time.perf_counter() - start, time.process_time() - busy
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, busy, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main(most: int) -> None:
    print("      rows      file  pandas CPU s  movezoo CPU s  ratio  by clock    GB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "flock.csv")
        for rows, kind in ((most // 10, "sorted"), *((most, kind) for kind in KINDS)):
            apart(write_flock, path, rows, kind)
            runs = [
                [apart(measure, path, kind, base) for base in (True, False)] for _ in range(REPEATS)
            ]
            (base, base_busy, _), (ours, busy, peak) = np.median(runs, axis=0)
            ratios = f"{busy / base_busy:6.1f} {ours / base:9.1f}"
            print(f"{rows:10,} {kind:>9} {base_busy:13.2f} {busy:14.2f} {ratios} {peak:5.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3_000_000)
