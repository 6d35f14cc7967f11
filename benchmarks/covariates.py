"""Whether effects are recovered, and whether a daily cycle passes for memory.

uv run python benchmarks/covariates.py recovery [DATA SETS]
uv run python benchmarks/covariates.py memory [DATA SETS]
"""

import sys
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from scipy import signal

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.inference.predictive import draw_data
from movezoo.results.parameters import name_parameters

MOVEMENT = {"tau": [12.0, 25.0], "sigma": [4.0, 60.0], "error": 6.0, "transition": [0, 1, 1, 0]}


def simulated(model, formulas, truth, seed):
    """Four animals for a week at ten minutes, each with weather that changes over hours."""
    table = movezoo.simulate("cthmm", animals=4, fixes=1000, interval=10.0, seed=seed)
    noise = np.random.default_rng(seed).normal(size=len(table))
    table["temperature"] = 15 + signal.lfilter([1.2], [1, -0.98], noise)
    with jax.enable_x64():
        target = bind(find_model(model), movezoo.read_tracks(table), formulas)
        target = replace(target, fixed={k: np.array(v) for k, v in (MOVEMENT | truth).items()})
        drawn = draw_data(target, jax.random.key(seed))
    table[["x", "y"]] = 5e5 + np.asarray(drawn.observations["position"])
    return movezoo.read_tracks(table)


def recovery(count=8):
    formulas = {"switching": "~ temperature + daily(1)", "sigma": "~ temperature"}
    leaving, on_sigma = [[0.06, 0.8, -0.4], [-0.04, -0.5, 0.6]], [0.0, -0.03]
    truth = {"dwell_mean": [180, 120], "dwell_shape": [3, 2], "sigma_effect": on_sigma}
    truth["switching_effect"] = [[0, 0, 0], *leaving, [0, 0, 0]]
    tables = []
    for seed in range(int(count)):
        tracks = simulated("hsmm-iou", formulas, truth, seed)
        with jax.enable_x64():
            estimate = laplace_approximation(
                bind(find_model("hsmm-iou"), tracks, formulas), seed, True
            )
            found = name_parameters(estimate, (1, 1), "min").table
        found = found[found["parameter"].str.endswith("_effect")]
        true = np.r_[np.ravel(leaving), on_sigma]
        covered = (found["lower"] <= true) & (true <= found["upper"])
        tables.append(found.assign(true=true, covered=covered, converged=estimate.converged))
    every = pd.concat(tables)
    each = every.groupby(["parameter", "state", "term"], sort=False)
    print(each.agg({"true": "first", "estimate": "mean", "sd": "mean", "covered": "mean"}).round(4))
    print(f"covered {every['covered'].mean():.1%}, converged {every['converged'].mean():.0%}")


def memory(count=2):
    daily = {"switching": "~ daily(1)"}
    truth = {"dwell_mean": [120, 120], "switching_effect": [0, 0, 1.0, 1.5, -1.0, -1.5, 0, 0]}
    print("seed  formula  elpd of hsmm-iou less cthmm  its error  dwell shapes")
    for seed in range(int(count)):
        tracks = simulated("cthmm", daily, truth, seed)
        for formulas in ({}, daily):
            names = "hsmm-iou", "cthmm"
            fits = {name: movezoo.fit(name, tracks, progress=False, **formulas) for name in names}
            ranking = movezoo.compare(fits).set_index("name")
            gain = ranking["elpd"]["hsmm-iou"] - ranking["elpd"]["cthmm"]
            shapes = fits["hsmm-iou"].tree["estimate"]["dwell_shape"].values.round(2)
            print(f"{seed:4}{bool(formulas)!s:>9}{gain:29.1f}{ranking['dse'].max():11.1f} ", shapes)


if __name__ == "__main__":
    {"recovery": recovery, "memory": memory}[sys.argv[1]](*sys.argv[2:])
