"""How often the default 95% intervals cover the truth, and their width against the model's own.

uv run python benchmarks/intervals.py [DATA SETS] [MODEL] [FIXES]
"""

import sys

import jax
import pandas as pd

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.fitting import dependence
from movezoo.inference.backends.laplace import laplace
from movezoo.results.parameters import name_parameters


def judged(model, fixes, seed):
    """The tables of a default fit, without the decoding that `fit` goes on to."""
    table = movezoo.simulate(model, animals=4, fixes=fixes, seed=seed)
    with jax.enable_x64():
        options = {"errors": "normal"} if "errors" in find_model(model).defaults else {}
        read = movezoo.read_series if find_model(model).reads == "series" else movezoo.read_tracks
        own = laplace(bind(find_model(model), read(table), options), seed)
        default = dependence.allowed_for(own, "auto")
        own, found = (name_parameters(each, (1, 1), "min").table for each in (own, default))
    truth, free = table.attrs["parameters"], (own["upper"] > own["lower"]) & (own["term"] == "")
    own, found = own[free], found[free]
    true = [
        truth[name] if pd.isna(state) else truth[name][state - 1]
        for name, state in zip(found["parameter"], found["state"], strict=True)
    ]
    return found.assign(
        covered=(found["lower"] <= true) & (found["upper"] >= true),
        by_own=(own["lower"] <= true) & (own["upper"] >= true),
        wider=(found["upper"] - found["lower"]) / (own["upper"] - own["lower"]),
        open=found["estimate"].isna(),
        converged=default.converged,
        corrected="correction" in default.record,
        rough=default.record["rough"],
        blocks=bool(default.record["blocks"]),
    )


if __name__ == "__main__":
    count, model, fixes = [*sys.argv[1:], *["60", "cthmm", "250"][len(sys.argv) - 1 :]]
    every = pd.concat(judged(model, int(fixes), seed) for seed in range(int(count)))
    columns = ["covered", "by_own", "wider", "open"]
    print(every.groupby(["parameter", "state"], dropna=False, sort=False)[columns].mean().round(3))
    print(every[[*columns, "converged", "corrected", "rough", "blocks"]].mean().round(3))
    print(f"over 20% wider: {(every['wider'] > 1.2).mean():.1%}")
