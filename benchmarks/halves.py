"""Whether fits to parts of one real study differ by no more than their intervals allow.

uv run python benchmarks/halves.py FILE MODEL STATES halves|months|weeks

`halves` cuts each animal's record at its middle fix, and `months` sets odd months against even.
`weeks` gives a part to each week from the first midnight.
"""

import itertools
import sys

import jax
import numpy as np
import pandas as pd

import movezoo
from movezoo.binding import trial_fits
from movezoo.catalogue import find_model
from movezoo.fitting import dependence
from movezoo.fitting.methods import run_method
from movezoo.inference.posterior.circles import wrap_angles
from movezoo.results.parameters import name_parameters

KEY = ["parameter", "state", "term"]


def parts(path, by):
    table = pd.read_csv(path)
    kept = movezoo.read_tracks(path).table.sort_values(["id", "time"])
    if by == "weeks":
        part = (kept["time"] - kept["time"].min().floor("D")).dt.days // 7
    elif by == "months":
        part = kept["time"].dt.month % 2
    else:
        part = kept.groupby("id")["time"].rank(pct=True) > 0.5
    return [movezoo.read_tracks(table.iloc[rows - 1]) for _, rows in kept["row"].groupby(part)]


def tables(model, states, tracks):
    """The model's own parameter table and the default one, without decoding."""
    with jax.enable_x64():
        target = trial_fits.bound(find_model(model), tracks, {"states": states}, None, 0)
        own = run_method("laplace", target, 0, {})
        default = wrap_angles(dependence.allowed_for(own, "auto"))
        print(f"{len(tracks.xy):,} fixes:", *default.notes, *default.warnings, flush=True)
        found = [name_parameters(each, (1, 1), "min").table for each in (own, default)]
    return [t[(t["upper"] > t["lower"]) & (t["parameter"] != "initial")] for t in found]


def z_scores(first, second):
    """Differences over the arms of the two intervals that face each other (Zou and Donner 2008)."""
    both = first.merge(second, on=KEY).dropna(subset=["estimate_x", "estimate_y"])
    gap = both["estimate_x"] - both["estimate_y"]
    gap = gap.mask(both["unit_x"] == "rad", (gap + np.pi) % (2 * np.pi) - np.pi)
    arms = [
        both[f"estimate_{k}"] - both[f"lower_{k}"].where(sign * gap > 0, both[f"upper_{k}"])
        for k, sign in (("x", 1), ("y", -1))
    ]
    return both[[*KEY, "estimate_x", "estimate_y"]].assign(z=1.96 * gap / np.hypot(*arms))


if __name__ == "__main__":
    path, model, states, by = sys.argv[1:]
    fits = [tables(model, int(states), tracks) for tracks in parts(path, by)]
    for name, each in zip(("the model's own", "default"), zip(*fits, strict=True), strict=True):
        found = pd.concat(itertools.starmap(z_scores, itertools.combinations(each, 2)))
        inside, size = (found["z"].abs() < 1.96).mean(), np.sqrt((found["z"] ** 2).mean())
        print(f"{name}: {inside:.0%} of {len(found)} within, root mean square z {size:.2f}")
    print(found.round(3).to_string(index=False))
