"""Effective samples a CPU second from `gibbs`, on one track with the parameters of Table 5.1.

With no compilation cache, the total includes compiling everything:

    env -u JAX_COMPILATION_CACHE_DIR uv run python benchmarks/gibbs_speed.py [DRAWS]
"""

import logging
import sys
import time

import jax
import numpy as np
from arviz_stats.base import array_stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.backends.gibbs import gibbs

FIXES = 4096
TRUTH = {
    "tau": [60, 10, 10],
    "sigma": [10, 299.4, 50],
    "dwell_shape": 10,
    "dwell_mean": 500,
    "error": 0.1,
}


class Stopwatch(logging.Handler):
    """Notes the CPU time at which each stage of the work is first announced."""

    def __init__(self):
        super().__init__()
        self.began = {}

    def emit(self, record):
        self.began.setdefault(record.getMessage().partition(":")[0], time.process_time())


def main(draws=1000):
    table = movezoo.simulate("hsmm-iou", animals=1, fixes=FIXES, seed=1, states=3, **TRUTH)
    target = bind(find_model("hsmm-iou"), movezoo.read_tracks(table), {"states": 3})
    watch, logger = Stopwatch(), logging.getLogger("movezoo")
    logger.addHandler(watch)
    logger.setLevel(logging.INFO)

    began = time.process_time()
    estimate = gibbs(target, 0, draws=draws)
    ended = time.process_time()
    total, drawing = ended - began, ended - watch.began["Drawing"]
    starting = watch.began["Warming up"] - began
    print(f"CPU seconds: {total:.0f} in all, {starting:.0f} before the warm-up,")
    print(f"{drawing:.0f} drawing {len(estimate.draws)} chains of {draws}")
    print("acceptance", {move: round(x, 2) for move, x in estimate.record["acceptance"].items()})
    print(f"leapfrog steps {estimate.stats['n_steps'].mean():.1f}")

    print("parameter (its slowest entry)  bulk ESS  R-hat  a second in all  a second drawing")
    for name, site in estimate.target.structure.sites.items():
        if site.free:
            chains = np.moveaxis(estimate.draws[..., site.free], -1, 0)
            size, r_hat = array_stats.ess(chains).min(), array_stats.rhat(chains).max()
            print(f"{name:29}{size:10.0f}{r_hat:7.3f}{size / total:17.1f}{size / drawing:18.1f}")


if __name__ == "__main__":
    with jax.enable_x64():
        main(*map(int, sys.argv[1:]))
