"""The thesis's model on real sheep, first with nothing compiled and then again with another seed.

uv run python benchmarks/sheep.py sheep_serrato.csv [MORE ARGUMENTS OF THE COMMAND]
"""

import sys
import tempfile
from pathlib import Path

import command

import movezoo

THESIS = "--set", "errors=normal", "--set", "velocity=reset", "--keep", "all"
# From a separate implementation of the filter.
KNOWN = {
    "tau": [1.70, 5.42],
    "sigma": [1.84, 56.0],
    "dwell_shape": [0.19, 0.69],
    "dwell_mean": [30, 29],
    "error": 10.3,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cache, out = Path(scratch) / "cache", Path(scratch) / "out"
        for seed in (0, 1):
            words = *sys.argv[1:], *THESIS, "--seed", seed, "--out", out
            cost = command.fit("hsmm-iou", *words, cache=cache)
            fit = movezoo.load(out)
            switches = (fit.states.groupby("burst")["state"].diff().fillna(0) != 0).sum()
            days = float(fit.tree["constant_data"]["step"].sum()) / 1440
            print(f"seed {seed}: {cost}, {switches / days:.1f} switches a day")
            print(fit, fit.summary["inference"], sep="\n", flush=True)
            off = max(abs(fit.tree["estimate"][k].values / v - 1).max() for k, v in KNOWN.items())
            if not sys.argv[2:]:
                print(f"Within {off:.0%} of the known estimates.")
                if off > 0.2 or not fit.converged:
                    sys.exit(1)
