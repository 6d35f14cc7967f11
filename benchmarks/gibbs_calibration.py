"""Simulation-based calibration of `gibbs` on `hsmm-iou`, with short bouts and irregular fixes.

Parameters, states and a track are drawn from the priors. If the sampler is right, each true value
is equally likely to take any rank among the posterior's draws.

    uv run python benchmarks/gibbs_calibration.py [TRACKS]
"""

import sys
from dataclasses import replace

import jax
import numpy as np
from numpyro.distributions import LogNormal
from scipy import stats

from movezoo import Clock, Tracks
from movezoo.inference.backends.gibbs import gibbs
from movezoo.inference.predictive import draw_data
from movezoo.inference.target import Target
from movezoo.models.hsmm_iou import hsmm_iou
from movezoo.models.parts.data import TrackScales

FIXES, KEPT, THIN, BINS = 200, 19, 5, 5
MEDIANS = {
    "tau": [5.0, 10.0],
    "sigma": [5.0, 30.0],
    "error": 5.0,
    "dwell_mean": [40.0, 40.0],
    "dwell_shape": [2.0, 2.0],
}


def quantities(log_parameters, states):
    return np.r_[log_parameters, states.mean(), np.count_nonzero(np.diff(states))]


def ranks(blank, seed):
    """Each quantity's rank, from 0 to `KEPT`, with ties broken at random."""
    drawn = jax.device_get(draw_data(blank, jax.random.key(seed)))
    target = replace(blank, data=replace(blank.data, xy=drawn.observations["position"]))
    estimate = gibbs(target, seed, chains=1, draws=KEPT * THIN)
    truth = quantities(np.log(np.hstack([drawn.values[name] for name in MEDIANS])), drawn.states)
    kept = np.array([*map(quantities, estimate.draws[0, ::THIN], estimate.sequences[0, ::THIN])])
    ties = np.random.default_rng(seed).integers((kept == truth).sum(axis=0) + 1)
    return (kept < truth).sum(axis=0) + ties


def main(tracks=80):
    clock = Clock.of_fixes(np.cumsum(np.random.default_rng(0).uniform(2.0, 8.0, FIXES)))
    data = Tracks(clock, np.zeros((FIXES, 2)), TrackScales(5.0, 50.0, 0.0))
    priors = {name: LogNormal(np.log(median), 0.4) for name, median in MEDIANS.items()}
    found = np.array([ranks(Target(hsmm_iou, data, priors=priors), s) for s in range(tracks)])

    names = [f"{name} {i + 1}" for name, each in MEDIANS.items() for i in range(np.size(each))]
    print(f"quantity         ranks in {BINS} bins    p-value")
    bins = found * BINS // (KEPT + 1)
    for name, column in zip([*names, "time in state 2", "switches"], bins.T, strict=True):
        counts = np.bincount(column, minlength=BINS)
        print(f"{name:16}{counts!s:22}{stats.chisquare(counts).pvalue:6.2f}")
    print(f"{'all':16}{np.bincount(bins.ravel())}")


if __name__ == "__main__":
    with jax.enable_x64():
        main(*map(int, sys.argv[1:]))
