"""Every movement model and `auto` against observers and sensors, and `auto` on simulated animals.

    uv run python benchmarks/behaviours.py labels DATA [MODEL...]
    uv run python benchmarks/behaviours.py known DATA
    uv run python benchmarks/behaviours.py states

DATA is a folder with the files in `STUDIES`.
"""

import sys
import time
from pathlib import Path

import jax
import pandas as pd
from simulated_animals import REPERTOIRES, collars

import movezoo
from movezoo.auto.choice import choose
from movezoo.describing.accuracy import balanced_accuracy

STUDIES = {  # the file, its column of labels and the number of states
    "creel boats": ("behaviour/creel_boats.csv.gz", "truth", 3),
    "gannet": ("behaviour/gannet.csv.gz", "truth", 3),
    "booby": ("behaviour/booby.csv.gz", "truth", 3),
    "red deer": ("behaviour/red_deer.csv.gz", "truth", 2),
    "terns": ("tracks/terns.csv", "observed", 2),
}
MODELS = "auto", "speed-hmm", "step-angle-hmm", "cthmm", "hsmm-iou"


def labels(data: str, *models: str) -> None:
    """Balanced accuracy with no labels in the fit."""
    for model in models or MODELS:
        scores = []
        for name, (path, column, states) in STUDIES.items():
            tracks, began = movezoo.read_tracks(Path(data) / path), time.process_time()
            fit = movezoo.fit(model, tracks, states=states, labels=column, progress=False)
            scores.append(fit.summary["agreement"]["balanced_accuracy"])
            chosen = fit.summary.get("auto", {}).get("arguments", "")
            seconds, doubt = time.process_time() - began, "not converged" * (not fit.converged)
            print(f"{model:15}{name:12}{scores[-1]:.3f}{seconds:5.0f} CPU s", chosen, doubt)
            jax.clear_caches()
        print(f"{model:15}{'mean':12}{sum(scores) / len(scores):.3f}", flush=True)


def known(data: str) -> None:
    """Balanced accuracy on every second animal, without and with `known` labels on the others."""
    for name, (path, column, _) in STUDIES.items():
        table = movezoo.read_tracks(Path(data) / path).table
        truth, animal = table[column], pd.factorize(table["id"])[0]
        for half in range(2 if animal.max() else 0):
            given = truth.where(animal % 2 == half)
            tracks = movezoo.read_tracks(table.assign(given=given))
            names, scores = [*truth.dropna().unique()], []
            for settings in ({"states": len(names)}, {"names": names, "known": "given"}):
                found = movezoo.fit("speed-hmm", tracks, progress=False, **settings).states["state"]
                scores.append(balanced_accuracy(pd.crosstab(truth[animal % 2 != half], found)))
            print(f"{name:12} half {half + 1}: {scores[0]:.3f}, then {scores[1]:.3f}", flush=True)


@jax.enable_x64()
def states() -> None:
    """The number of states that `auto` finds, on ten seeds for each true number."""
    for true in REPERTOIRES:
        tracks = (movezoo.read_tracks(collars(true, seed)) for seed in range(10, 20))
        found = [choose(each, {}, None, 0).settings for each in tracks]
        cycles, modes = (sum(name in each for each in found) for name in ("switching", "modes"))
        counts = [each["states"] for each in found]
        print(f"{true} states: {counts}, {cycles} with a cycle, {modes} with modes", flush=True)


if __name__ == "__main__":
    {"labels": labels, "known": known, "states": states}[sys.argv[1]](*sys.argv[2:])
