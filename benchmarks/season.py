"""Two seasons of simulated collars, from the file to the report: time, memory and accuracy.

uv run python benchmarks/season.py [FIXES FOR EACH ANIMAL...]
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
NOISY = {  # the resting state's moves are mostly location error, so its filter forgets slowly
    "tau": [3.0, 6.0],
    "sigma": [2.0, 55.0],
    "error": 10.0,
    "dwell_mean": [240.0, 180.0],
    "dwell_shape": [2.0, 4.0],
}


def write_flock(
    path: Path,
    lengths: np.ndarray,
    seed: int,
    settings: dict = TRUTH,
    missed: float = 0.05,
    jitter: int = 60,
) -> dict:
    """Fixes five minutes apart, give or take `jitter` seconds, with the true states beside them.

    Returns the value of every parameter.
    """
    import jax
    import pyproj

    import movezoo
    from movezoo.binding.bind import bind
    from movezoo.catalogue import find_model
    from movezoo.inference.predictive import draw_data
    from movezoo.models.parts.data import TrackScales
    from movezoo.results.csv_text import csv

    rng, animal = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)
    waits = rng.integers(300 - jitter, 301 + jitter, len(animal))
    waits *= rng.geometric(1 - missed, len(animal))
    seconds = pd.Series(waits).groupby(animal).cumsum().to_numpy()
    clock = movezoo.Clock.of_fixes(seconds / 60, animal)
    table = pd.DataFrame(
        {
            "id": np.char.add("sheep", np.char.zfill(animal.astype(str), 4)),
            "time": pd.to_datetime(1_643_673_600 + seconds, unit="s", utc=True),
        }
    )
    blank = movezoo.Tracks(clock, np.zeros((len(animal), 2)), TrackScales(5.0, 50.0, 0.0), table)
    with jax.enable_x64():
        target = bind(find_model("hsmm-iou"), blank, settings)
        drawn = jax.device_get(draw_data(target, jax.random.key(seed)))
    plane = pyproj.Proj(proj="aeqd", lon_0=-4.97, lat_0=36.85, ellps="WGS84")
    lon, lat = plane(*drawn.observations["position"].T, inverse=True)
    path.write_bytes(csv(table.assign(lon=lon.round(6), lat=lat.round(6))))
    np.save(path.with_suffix(".npy"), drawn.states + 1)
    return drawn.values


def measure(folder: Path, fixes: int, truth: dict, missed: float, jitter: int) -> None:
    path, out, cache = folder / "flock.csv", folder / "out", folder / "cache"
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # so that its memory is freed
        pool.apply(write_flock, (path, np.full(58, fixes), 0, truth, missed, jitter))
    cost = command.fit("hsmm-iou", path, "--out", out, cache=cache)
    found = pd.read_csv(out / "parameters.csv").query("parameter in @truth")
    true = np.hstack([truth[parameter] for parameter in found["parameter"].unique()])
    states = pd.read_csv(out / "states.csv", usecols=["state"])["state"]
    print(
        f"{len(states):9,} fixes {cost},",
        f"report {(out / 'report.html').stat().st_size / 1e6:.1f} MB,",
        f"estimates within {abs(found['estimate'] / true - 1).max():.1%},",
        f"{(states == np.load(path.with_suffix('.npy'))).mean():.2%} of states right",
        flush=True,
    )


if __name__ == "__main__":
    for fixes in sys.argv[1:] or [52_000]:
        for name, season in {"plain": (TRUTH, 0.05, 60), "noisy": (NOISY, 0.15, 30)}.items():
            with tempfile.TemporaryDirectory() as scratch:
                print(name, end=" ")
                measure(Path(scratch), int(fixes), *season)
