"""Every method against NUTS on the same simulated tracks, with two chains.

uv run python benchmarks/agreement.py
"""

import time

import pandas as pd

import movezoo

if __name__ == "__main__":
    table = movezoo.simulate("hsmm-iou", animals=2, fixes=500, dwell_mean=(100, 80), seed=0)
    tracks, rows, reference = movezoo.read_tracks(table), {}, None
    for method in ("nuts", "mle", "laplace", "svi", "mcem", "gibbs"):
        began = time.process_time()
        fit = movezoo.fit("hsmm-iou", tracks, method=method, chains=2, progress=False)
        found = fit.parameters.query("sd > 0").set_index(["parameter", "state"])
        reference = found if reference is None else reference
        shift = abs(found["estimate"] - reference["estimate"]) / reference["sd"]
        ratio = found["sd"] / reference["sd"]
        rows[method] = {
            "largest shift (sd)": shift.max(),
            "in": shift.idxmax(),
            "least spread": ratio.min(),
            "most spread": ratio.max(),
            "converged": fit.converged,
            "CPU s": time.process_time() - began,
        }
        print(fit, fit.summary["inference"], sep="\n", flush=True)
    print(pd.DataFrame.from_dict(rows, "index").to_string(float_format="{:.2f}".format))
