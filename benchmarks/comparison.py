"""Whether `compare` finds memory in bouts when there is some, and only then.

uv run python benchmarks/comparison.py
"""

import movezoo

if __name__ == "__main__":
    print("dwell shape  seed  elpd of hsmm-iou less cthmm  its error")
    for shape in (10, 1):
        for seed in range(3):
            # Bouts last 50 fixes on average.
            table = movezoo.simulate(
                "hsmm-iou", animals=4, fixes=500, dwell_mean=250, dwell_shape=shape, seed=seed
            )
            fits = {
                name: movezoo.fit(name, table, progress=False) for name in ("hsmm-iou", "cthmm")
            }
            ranking = movezoo.compare(fits).set_index("name")
            gain = ranking["elpd"]["hsmm-iou"] - ranking["elpd"]["cthmm"]
            print(f"{shape:11}{seed:6}{gain:29.1f}{ranking['dse'].max():11.1f}", flush=True)
