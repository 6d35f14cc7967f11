"""Whether the default fit gives the true time budget, whatever the collar does wrong.

uv run python benchmarks/faulty_collars.py [KIND...]

The animals switch at any minute, and their simulator shares no code with movezoo.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import movezoo

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import collars

SEEDS, DAY = range(100, 110), 1440
BRISK = {"bouts": (180, 120)}


def den(rng):
    """Fixes fail at rest, and the file has an empty row for each failure."""
    path = collars.animal(rng, 10)
    return path, collars.every(rng, path, 5, success=(0.01, 0.9))


def den_left_out(rng):
    path, table = den(rng)
    return path, table.dropna()


def random_failures(rng):
    path = collars.animal(rng, 5, **BRISK)
    return path, collars.every(rng, path, 5, success=(0.6, 0.6))


def fast_spell(rng):
    path, first = collars.animal(rng, 15), 60 * rng.integers(24, 300)
    return path, collars.fixes(rng, path, np.union1d(np.r_[0 : 15 * DAY : 60], first + np.r_[:540]))


def slower_schedule(rng):
    path = collars.animal(rng, 15)
    return path, collars.fixes(rng, path, np.r_[0 : 2 * DAY : 5, 2 * DAY : 15 * DAY : 60])


def wild_fixes(rng):
    """3% of the fixes are 300 m off."""
    path = collars.animal(rng, 4, **BRISK)
    return path, collars.spoilt(rng, collars.every(rng, path, 5), 0.03, 300)


def jump_still_copy(rng):
    """Three fixes are 500 km off, a second collar lies still, and the track is entered twice."""
    path = collars.animal(rng, 4, **BRISK)
    table = collars.every(rng, path, 5)
    still = table.assign(id="c", **{k: rng.normal(table[k][0], 5, len(table)) for k in "xy"})
    table.loc[rng.choice(len(table), 3), "x"] += 500_000
    return path, pd.concat([table, table.assign(id="b"), still])


def stated_errors(rng):
    path = collars.animal(rng, 4, **BRISK)
    sd = rng.lognormal(np.log(10), 1, len(path[::5]))
    return path, collars.every(rng, path, 5, error=sd).assign(**{"x.sd": sd, "y.sd": sd})


KINDS = (
    *(den, den_left_out, random_failures, fast_spell, slower_schedule),
    *(wild_fixes, jump_still_copy, stated_errors),
)


def judge(kind, seed):
    """The truth is that of the time from the file's first row to its last."""
    path, table = kind(np.random.default_rng(seed))
    during = path["time"].between(table["time"].min(), table["time"].max(), inclusive="right")
    truth = (path["truth"][during] == 2).mean()
    fit = movezoo.fit("hsmm-iou", table.drop(columns="truth"), seed=seed, progress=False)
    (found,) = movezoo.tables.budget(fit).query("state == 2").itertuples()
    return {
        "miss": 100 * (found.share - truth),
        "inside": found.lower <= truth <= found.upper,
        "half_width": 50 * (found.upper - found.lower),
        "heavy": fit.summary["options"]["errors"] == "heavy",
        "missed": "fix_chance" in fit.tree["estimate"],
        "converged": fit.converged,
    }


if __name__ == "__main__":
    logging.disable()
    for kind in (each for each in KINDS if each.__name__ in sys.argv[1:] or not sys.argv[1:]):
        rows = pd.DataFrame([judge(kind, seed) for seed in SEEDS])
        counts = rows[["inside", "heavy", "missed", "converged"]].sum().to_dict()
        print(
            f"{kind.__name__}: the share misses by {rows['miss'].mean():.1f} points on average and "
            f"{rows['miss'].abs().max():.1f} at most, with intervals of "
            f"±{rows['half_width'].mean():.1f}. Of {len(rows)} fits: {counts}",
            flush=True,
        )
