"""The demo: simulate a flock's GPS collar export and fit a model to it."""

import json
import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pyproj

from movezoo.binding.bind import check_seed
from movezoo.catalogue import AUTO
from movezoo.fitting.run import fit
from movezoo.inference.programs.program import compiled
from movezoo.inference.progress import announce
from movezoo.messages import showing
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching
from movezoo.reading.tracks import read_tracks
from movezoo.results import folders
from movezoo.results.csv_text import csv
from movezoo.results.export import contents
from movezoo.results.fit import FILES, Fit

EXPORT = "simulated_collars.csv"
_SHEEP, _DAYS, _INTERVAL, _MISSED = 4, 5, 5.0, 0.03
_REST, _FORAGE, _TRAVEL = range(3)
_TAU, _SIGMA, _ERROR = np.array([6.0, 8.0, 20.0]), np.array([1.5, 18.0, 160.0]), 4.0
_NOTE = (
    f"These data are simulated: {_SHEEP} sheep for {_DAYS} days, which rest, forage and "
    f"travel. {EXPORT} holds them, with the true states numbered in that order."
)


def demo(folder: str | os.PathLike[str], *, seed: int = 0, progress: bool = True) -> Fit:
    """Simulate a flock's collar export, fit it with `auto`, and write both to `folder`."""
    check_seed(seed)
    folders.check(Path(folder), (*FILES, EXPORT))
    with showing(progress), tempfile.TemporaryDirectory() as scratch:
        announce("Simulating a flock's collars. None of these data are real")
        export = csv(collar_export(seed))
        (Path(scratch) / EXPORT).write_bytes(export)
        result = fit(AUTO, read_tracks(Path(scratch) / EXPORT), seed=seed)
        result.tree.attrs["summary"] = json.dumps(result.summary | {"note": _NOTE})
        announce("Writing the report")
        files, summary = contents(result, locations=True, timezone=None)
        folders.write(Path(folder), files | {EXPORT: export}, summary)
    return result


def collar_export(seed: int) -> pd.DataFrame:
    """Simulate a table of GPS fixes with drifting clocks and some missed fixes.

    The columns are `id`, `time`, `lon`, `lat` and `true_state`, which counts from 1.
    """
    rng, sheep = np.random.default_rng(seed), []
    for number in range(_SHEEP):
        waits = _INTERVAL + rng.gamma(2.0, 0.08, int(_DAYS * 1440 / (_INTERVAL + 0.16)))
        minutes = np.round((np.cumsum(waits) - rng.uniform(0, _INTERVAL)) * 60) / 60
        ends, states = _schedule(rng)
        state = states[np.searchsorted(ends, minutes - waits / 2)]
        sheep.append(pd.DataFrame({"number": number, "minutes": minutes, "state": state}))
    table = pd.concat(sheep, ignore_index=True)

    clock = Clock.of_fixes(table["minutes"], table["number"])
    with jax.enable_x64():
        xy = np.asarray(_walk(jax.random.key(seed), table["state"].to_numpy(), clock))
    xy = xy + rng.normal(0, 30, (_SHEEP, 2))[table["number"]]
    lon, lat = pyproj.Proj(proj="aeqd", lon_0=-3.5, lat_0=42.0)(xy[:, 0], xy[:, 1], inverse=True)
    export = {
        "id": "sim-" + (table["number"] + 1).astype(str),
        "time": pd.Timestamp("2025-04-01", tz="UTC")
        + pd.to_timedelta(table["minutes"], "min").dt.round("s"),
        "lon": np.round(lon, 6),
        "lat": np.round(lat, 6),
        "true_state": table["state"] + 1,
    }
    missed = rng.choice(len(table), int(_MISSED * len(table)), replace=False)
    return pd.DataFrame(export).drop(index=missed).sort_values("time", kind="stable")


@compiled
def _walk(key: jax.Array, states: jax.Array, clock: Clock) -> jax.Array:
    tau, sigma, error = map(jax.numpy.asarray, (_TAU, _SIGMA, _ERROR))
    return Switching(states, IntegratedOU(tau, sigma, error), clock).sample(key)


def _schedule(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw one sheep's bouts, as end times in minutes and states.

    The sheep rests longest at night, and rests again around noon.
    """
    ends, states = [-60.0], [_REST]
    while ends[-1] < (_DAYS + 1) * 1440:
        hour = ends[-1] / 60 % 24
        night = not 5 < hour < 20
        weights = np.array(
            [50 if night else 3 if 11 < hour < 14 else 0.3, 2.0, 0.01 if night else 1]
        )
        weights[states[-1]] = 0
        states.append(rng.choice(3, p=weights / weights.sum()))
        mean = (240, 30, 20)[states[-1]] if night else (100, 110, 40)[states[-1]]
        ends.append(ends[-1] + rng.gamma(6.0, mean / 6.0))
    return np.array(ends), np.array(states)
