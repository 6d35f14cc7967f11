"""The memory and time that a large raster adds to reading tracks.

    uv run python benchmarks/places.py FOLDER

It writes a striped GeoTIFF of 2 GB to FOLDER, and reads 5,000 fixes that lie all over it.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

import movezoo

SIDE, CELL = 23_040, 10.0


def write(path):
    placed = {"crs": "EPSG:32630", "transform": rasterio.Affine(CELL, 0, 4e5, 0, -CELL, 4.5e6)}
    strip = np.ones((64, SIDE), "float32")
    with (
        rasterio.Env(GDAL_CACHEMAX=2**24),
        rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, dtype="float32", **placed) as raster,
    ):
        for row in range(0, SIDE, len(strip)):
            raster.write(strip, 1, window=((row, row + len(strip)), (0, SIDE)))


def read(table, **options):
    """The CPU seconds that reading takes, and the process's greatest memory so far in GB."""
    began = time.process_time()
    movezoo.read_tracks(table, crs="EPSG:32630", keep="all", **options)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    write(path := Path(sys.argv[1]) / "large.tif")
    east, south = np.random.default_rng(0).uniform(0, SIDE * CELL, (2, 5000))
    times = pd.date_range("2020", periods=5000, freq="6h")
    table = pd.DataFrame({"time": times, "x": 4e5 + east, "y": 4.5e6 - south})
    read(table)  # which imports the reader
    (_, before), (seconds, after) = read(table), read(table, raster=path)
    print(f"{path.stat().st_size / 1e9:.1f} GB added {after - before:.2f} GB, in {seconds:.1f} s")
    path.unlink()
