"""Whether the spreads between simulated animals are recovered, and whether the methods agree.

uv run python benchmarks/pooling.py coverage [DATA SETS] | tracks | methods [METHOD...]
"""

import sys
import time

import jax
import numpy as np
import pandas as pd

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.results.parameters import name_parameters

POOLED = {"pooled": "sigma,dwell_mean"}
CHEAP = {"dwell": "markov", **POOLED}


def series(spread, seed, animals=12, fixes=300):
    """About ten bouts of each state for each animal."""
    spreads = dict.fromkeys(["sigma_spread", "dwell_mean_spread"], max(spread, 1e-12))
    size = {"animals": animals, "fixes": fixes, "dwell_mean": [90, 60]}
    table = movezoo.simulate("gaussian-hsmm", seed=seed, **size, **CHEAP, **spreads)
    return movezoo.read_series(table, columns="value"), table.attrs["parameters"]


def beside(found, truth):
    """The table with the `true` values, which lie in the same order."""
    true = np.hstack([np.ravel(truth[name]) for name in found["parameter"].unique()]).round(9)
    return found.assign(true=true, covered=(found["lower"] <= true) & (true <= found["upper"]))


def coverage(count="10"):
    """Of `laplace`, without the decoding and checks that `fit` goes on to."""
    tables = []
    for spread in (0.3, 0.0):
        for seed in range(int(count)):
            data, truth = series(spread, seed)
            with jax.enable_x64():
                estimate = laplace_approximation(
                    bind(find_model("gaussian-hsmm"), data, CHEAP), seed, True
                )
                found = name_parameters(estimate, (1, 1), "min").table.query("sd > 0")
            tables.append(beside(found, truth).assign(spread=spread, converged=estimate.converged))
    groups = pd.concat(tables).groupby(["spread", "parameter"], sort=False)
    medians = dict.fromkeys(["estimate", "lower", "upper"], "median")
    print(groups.agg(medians | {"covered": "mean", "converged": "mean"}).round(3).to_string())


def tracks():
    table = movezoo.simulate("hsmm-iou", animals=20, fixes=600, **POOLED)
    fit = movezoo.fit("hsmm-iou", table, **POOLED)
    found = beside(fit.parameters.query("sd > 0"), table.attrs["parameters"])
    own = found["parameter"].str.endswith("_individual")
    print(found[~own].round(3).to_string(), *fit.warnings, fit.summary["inference"], sep="\n")
    print(f"{found['covered'][own].sum()} of {own.sum()} individual intervals cover")


def methods(*others):
    """Each against `nuts`, in units of its standard deviations."""
    data, _ = series(0.3, 0, animals=8, fixes=200)
    for method in ("nuts", *(others or ("laplace", "gibbs", "svi"))):
        began = time.process_time()
        count = {"chains": 2, "draws": 300} if method in ("nuts", "gibbs") else {}
        fit = movezoo.fit("gaussian-hsmm", data, method=method, **count, **CHEAP)
        draws = fit.tree["posterior"].to_dataset().drop_vars(["sigma_offset", "dwell_mean_offset"])
        ends = draws.quantile([0.025, 0.5, 0.975], ["chain", "draw"])
        if method == "nuts":
            reference, sd = ends, draws.std(["chain", "draw"])
            print(fit)
        print(f"\n{method}, {time.process_time() - began:.0f} s of CPU", fit.summary["inference"])
        widths = (ends[{"quantile": 2}] - ends[{"quantile": 0}]) / (
            reference[{"quantile": 2}] - reference[{"quantile": 0}]
        )
        for name, shift in abs((ends - reference) / sd)[{"quantile": 1}].items():
            ratio = f"{widths[name].min():.2f} to {widths[name].max():.2f}"
            print(f"  {name:22} medians within {shift.max():.2f}, widths {ratio} times")


if __name__ == "__main__":
    {"coverage": coverage, "tracks": tracks, "methods": methods}[sys.argv[1]](*sys.argv[2:])
