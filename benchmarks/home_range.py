"""How often the 95% interval of `home-range` covers the true area, by the number of crossings.

    uv run python benchmarks/home_range.py [DATA SETS] [CROSSINGS...]

Each data set is one animal with 250 fixes. It gets the default fit, up to its table of parameters.
"""

import sys

import jax
import numpy as np

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.fitting import dependence, methods
from movezoo.inference.posterior import importance
from movezoo.models.parts.places.attraction import FEWEST_CROSSINGS
from movezoo.results.parameters import name_parameters

FIXES, INTERVAL, AREA, BATCH = 250, 60.0, 1e7, 40


@jax.jit
def log_posteriors(target, points):
    """The same values as the default's, in one pass. Point by point they take most of the time."""
    runs = jax.vmap(lambda x: (run := target.run(x)).log_prior + run.log_likelihood())
    return runs(points)


def fitted(table, seed):
    tracks = movezoo.read_tracks(table.assign(id="a"), crs="metres", keep="all")
    target = bind(find_model("home-range"), tracks, {})
    estimate = methods.run_method("laplace", target, seed, {})
    estimate = dependence.allowed_for(estimate, dependence.chosen(None, target))
    return name_parameters(estimate, (1, 10), "min").table.set_index("parameter")


def study(count, crossings):
    time = FIXES * INTERVAL / crossings
    truth = {"area": AREA, "crossing_time": time, "tau": time / 8, "error": 15, "stretch_east": 0.5}
    rows = []
    for first in range(0, count, BATCH):
        size = {"animals": BATCH, "fixes": FIXES, "interval": INTERVAL}
        table = movezoo.simulate("home-range", seed=int(1000 * crossings) + first, **size, **truth)
        for _, own in list(table.groupby("id"))[: count - first]:
            found = fitted(own, len(rows))
            seen = FIXES * INTERVAL / found["estimate"]["crossing_time"]
            rows.append([*found.loc["area", ["estimate", "lower", "upper"]] / AREA, seen])
    estimate, lower, upper, seen = np.array(rows, float).T
    print(
        f"{crossings:g} crossings: {np.mean((lower <= 1) & (upper >= 1)):.1%} of {count} covered, "
        f"{np.sum(upper < 1)} too low and {np.sum(lower > 1)} too high; the median estimate is "
        f"{np.nanmedian(estimate):.2f} of the truth, from {np.median(lower):.2f} to "
        f"{np.median(upper):.2f}; {np.mean(~(seen >= FEWEST_CROSSINGS)):.0%} are called unsettled",
        flush=True,
    )


if __name__ == "__main__":
    count, *several = map(float, sys.argv[1:] or [100])
    importance.log_posterior = lambda *given: np.array(log_posteriors(*given))
    with jax.enable_x64():
        for crossings in several or (0.2, 10, 40, 200):
            study(int(count), crossings)
