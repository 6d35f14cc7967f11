"""A season of simulated collars, from the file to the report: time, memory and accuracy.

uv run python benchmarks/season.py [sizes] [shapes] [cores]
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import command
import numpy as np
import pandas as pd

TRUTH = {
    "tau": [6.0, 12.0],
    "sigma": [4.0, 50.0],
    "error": 6.0,
    "dwell_mean": [240.0, 150.0],
    "dwell_shape": [3.0, 2.0],
}


def write_flock(path: Path, lengths: np.ndarray, seed: int) -> None:
    """Fixes four to six minutes apart, of which 5% are missed, with the true states beside them."""
    import jax
    import pyproj

    import movezoo
    from movezoo.export import csv
    from movezoo.inference.predictive import draw_data
    from movezoo.inference.target import Target
    from movezoo.models.hsmm_iou import hsmm_iou
    from movezoo.models.parts.data import TrackScales

    rng, animal = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)
    waits = rng.integers(240, 361, len(animal)) * rng.geometric(0.95, len(animal))
    seconds = pd.Series(waits).groupby(animal).cumsum().to_numpy()
    clock = movezoo.Clock.of_fixes(seconds / 60, animal)
    blank = movezoo.Tracks(clock, np.zeros((len(animal), 2)), TrackScales(5.0, 50.0, 0.0))
    fixed = {name: np.array(value) for name, value in TRUTH.items()}
    with jax.enable_x64():
        drawn = jax.device_get(draw_data(Target(hsmm_iou, blank, (), fixed), jax.random.key(seed)))
    plane = pyproj.Proj(proj="aeqd", lon_0=-4.97, lat_0=36.85, ellps="WGS84")
    lon, lat = plane(*drawn.observations["position"].T, inverse=True)
    table = {
        "id": np.char.add("sheep", np.char.zfill(animal.astype(str), 4)),
        "time": pd.to_datetime(1_643_673_600 + seconds, unit="s", utc=True),
        "lon": lon.round(6),
        "lat": lat.round(6),
    }
    path.write_bytes(csv(pd.DataFrame(table)))
    np.save(path.with_suffix(".npy"), drawn.states + 1)


def measure(name: str, folder: Path, lengths: np.ndarray, seed: int, **how: object) -> command.Cost:
    path, out = folder / "flock.csv", folder / "out"
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # so that its memory is freed
        pool.apply(write_flock, (path, lengths, seed))
    cost = command.fit("hsmm-iou", path, "--out", out, **how)
    found = pd.read_csv(out / "parameters.csv").query("parameter in @TRUTH")
    true = np.hstack([TRUTH[parameter] for parameter in found["parameter"].unique()])
    states = pd.read_csv(out / "states.csv", usecols=["state"])["state"]
    print(
        f"{name:26} {len(states):9,} fixes {cost},",
        f"report {(out / 'report.html').stat().st_size / 1e6:.1f} MB,",
        f"estimates within {abs(found['estimate'] / true - 1).max():.1%},",
        f"{(states == np.load(path.with_suffix('.npy'))).mean():.2%} of states right",
        flush=True,
    )
    return cost


def sizes(folder: Path) -> None:
    for fixes in (520, 5_200, 52_000):
        cache = folder / f"cache{fixes}"
        measure("58 animals, first run", folder, np.full(58, fixes), 0, cache=cache)
        measure("55 others, second run", folder, np.full(55, fixes), 1, cache=cache)


def shapes(folder: Path) -> None:
    uneven = np.random.default_rng(0).lognormal(0, 1, 5_000)
    kinds = {
        "58 animals, first run": np.full(58, 17_241),
        "58 animals": np.full(58, 17_241),
        "one animal": np.array([1_000_000]),
        "5,000 short, uneven tracks": 2 + (990_000 * uneven / uneven.sum()).round().astype(int),
    }
    for name, lengths in kinds.items():
        measure(name, folder, lengths, 2, cache=folder / "cache52000")


def cores(folder: Path) -> None:
    """Each count of cores compiles for itself, so a small run comes first."""
    seconds = []
    for count in (1, 2):
        how = {"cache": folder / "cache52000", "cores": count}
        measure(f"{count} core(s), compiling", folder, np.full(58, 2_400), 3, **how)
        seconds.append(measure(f"{count} core(s)", folder, np.full(58, 52_000), 3, **how).seconds)
    print(f"Two cores are {seconds[0] / seconds[1]:.2f} times as fast as one.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for study in sys.argv[1:] or ("sizes", "shapes", "cores"):
            globals()[study](Path(scratch))
