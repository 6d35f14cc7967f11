"""How often the default method's 95% intervals cover the truth, over simulated data sets.

uv run python benchmarks/intervals.py [DATA SETS]
"""

import sys

import jax
import pandas as pd

import movezoo
from movezoo.inference.mode import around_mode
from movezoo.inference.target import Target
from movezoo.models.hsmm_iou import hsmm_iou
from movezoo.parameters import name_parameters


def judged(seed):
    """The table of a `laplace` fit, without the decoding and checks that `fit` goes on to."""
    table = movezoo.simulate("hsmm-iou", animals=4, fixes=500, seed=seed)
    with jax.enable_x64():
        estimate = around_mode(Target(hsmm_iou, movezoo.read_tracks(table)), seed, use_prior=True)
        found = name_parameters(estimate, (1, 1), "min").table.query("sd > 0")
    truth = table.attrs["parameters"]
    true = [
        truth[name] if pd.isna(state) else truth[name][state - 1]
        for name, state in zip(found["parameter"], found["state"], strict=True)
    ]
    covered = (found["lower"] <= true) & (found["upper"] >= true)
    return found.assign(true=true, covered=covered, converged=estimate.converged)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    every = pd.concat(map(judged, range(count)))
    by_parameter = every.groupby(["parameter", "state"], dropna=False, sort=False)
    print(by_parameter.agg({"true": "first", "estimate": "median", "covered": "mean"}).round(3))
    print(f"covered {every['covered'].mean():.1%}, converged {every['converged'].mean():.0%}")
