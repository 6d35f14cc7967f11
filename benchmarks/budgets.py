"""How often the time budgets' intervals cover the truth, with 64, 16 or 4 sampled sequences."""

import numpy as np
import pandas as pd

import movezoo

SETS, SIZE = 6, {"animals": 8, "fixes": 3 * 288 + 1}
TRUTH = {"tau": (5.0, 10.0), "error": 10.0, "dwell_mean": (180.0, 120.0)}
SIGMAS = {"clear": (3.0, 40.0), "blurred": (10.0, 20.0)}


def covered(fit, table):
    steps = table[table["id"].duplicated()]
    date = (steps["time"] - pd.Timedelta("1s")).dt.strftime("%Y-%m-%d")
    first, decoded = steps["state"] == 1, fit.tree["decoded"].to_dataset()
    truths = {
        "budget": first.groupby(steps["id"]).mean().to_numpy(),
        "daily_budget": first.groupby([steps["id"], date]).mean().to_numpy(),
    }
    for sequences in (64, 16, 4):
        for kept in np.arange(64).reshape(-1, sequences)[:4]:
            fit.tree["decoded"] = decoded.isel(sample=kept)
            for name, truth in truths.items():
                found = getattr(movezoo.tables, name)(fit).query("state == 1")
                inside = (found["lower"] - 1e-9 <= truth) & (truth <= found["upper"] + 1e-9)
                yield name, sequences, inside.mean(), (found["upper"] - found["lower"]).mean()


rows = []
for kind, sigma in SIGMAS.items():
    for seed in range(SETS):
        table = movezoo.simulate("cthmm", sigma=sigma, seed=seed, **SIZE, **TRUTH)
        fit = movezoo.fit("cthmm", table, method="mle", cluster="none", seed=seed, progress=False)
        right = (fit.states["state"] == table["state"]).mean()
        rows += [(kind, *found, right) for found in covered(fit, table)]
labels = ["states", "table", "sequences"]
results = pd.DataFrame(rows, columns=[*labels, "coverage", "width", "right"])
print(results.groupby(labels).mean().round(3).to_string())
