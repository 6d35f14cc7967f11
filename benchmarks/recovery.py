"""The set-up of Table 5.1 in Campioni (2024), on five seeds.

uv run python benchmarks/recovery.py [reset|carry]
"""

import sys

import pandas as pd

import movezoo

# In order of the distance covered in a step.
TRUTH = {"tau": (60, 10, 10), "sigma": (10, 50, 299.4), "dwell_mean": 500, "dwell_shape": 10}

if __name__ == "__main__":
    velocity = sys.argv[1] if len(sys.argv) > 1 else "reset"
    options, rows = {"states": 3, "shared_dwell": True, "velocity": velocity}, []
    for seed in range(5):
        table = movezoo.simulate(
            "hsmm-iou", animals=8, fixes=512, seed=seed, error=0.1, **options, **TRUTH
        )
        fit = movezoo.fit("hsmm-iou", table, seed=seed, progress=False, **options)
        found = fit.parameters[fit.parameters["parameter"].isin(TRUTH)]
        true = [*TRUTH["tau"], *TRUTH["sigma"], TRUTH["dwell_mean"], TRUTH["dwell_shape"]]
        names = found["parameter"] + found["state"].astype("string").fillna("")
        rows.append(
            {
                "right": (fit.states["state"] == table["state"]).mean(),
                **dict(zip(names, found["estimate"], strict=True)),
                "covered of 8": ((found["lower"] <= true) & (found["upper"] >= true)).sum(),
                "converged": fit.converged,
            }
        )
    print(pd.DataFrame(rows).rename_axis("seed").to_string(float_format="{:.4g}".format))
