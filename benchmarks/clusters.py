"""The model's own and the default intervals on simulated flocks whose animals all switch together.

uv run python benchmarks/clusters.py [FLOCKS]
"""

import sys

import jax
import numpy as np
import pandas as pd

import movezoo
from movezoo.fitting.dependence import allowed_for
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.inference.target import Target
from movezoo.models.gaussian_hsmm import gaussian_hsmm
from movezoo.results.parameters import name_parameters

ANIMALS, DAYS = 4, 21
TRUTH = {"mu": (0, 3), "sigma": (1, 1), "dwell_mean": (420, 300)}


def judged(seed):
    """Hourly activity, with one sequence of states and each animal's own noise."""
    size = {"animals": 1, "fixes": 24 * DAYS, "interval": 60}
    shared = movezoo.simulate("gaussian-hsmm", seed=seed, dwell="markov", **size, **TRUTH)
    flock = pd.concat(shared.assign(id=f"sim-{number}") for number in range(ANIMALS))
    flock["value"] = np.random.default_rng(seed).normal(3 * (flock["state"] - 1), 1)
    series = movezoo.read_series(flock)
    with jax.enable_x64():
        plain = laplace_approximation(
            Target(gaussian_hsmm, series, (("dwell", "markov"),)), seed, True
        )
        clustered = allowed_for(plain, "auto")
        tables = [
            name_parameters(each, (1, 1), "min").table.query("sd > 0")
            for each in (plain, clustered)
        ]
    true = np.concatenate(list(TRUTH.values()))
    covered = [(table["lower"] <= true) & (table["upper"] >= true) for table in tables]
    wider = tables[1]["sd"] / tables[0]["sd"]
    return tables[0][["parameter"]].assign(plain=covered[0], clustered=covered[1], wider=wider)


if __name__ == "__main__":
    every = pd.concat(map(judged, range(int(sys.argv[1]) if len(sys.argv) > 1 else 60)))
    print(every.groupby("parameter", sort=False).mean().round(3))
