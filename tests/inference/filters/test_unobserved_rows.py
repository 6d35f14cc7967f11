"""Rows with no fix, against a dense Gaussian from which those rows are left out."""

import numpy as np
import numpyro
import oracle
import pytest
from dense_tracks import Dense
from scipy import special, stats
from short_tracks import ERROR, TAU, quick_jit, track

from movezoo.inference import passes
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.target import Target
from movezoo.models.parts.chains.markov import ContinuousMarkovChain
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Derived, Tracks, TrackScales
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.unobserved import UNOBSERVED, Rows, missed_fixes

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
PLAIN = {"tau": TAU[:2], "sigma": np.array([2.0, 20.0]), "error": ERROR, "velocity": "redraw"}
STATES = np.array([0, 0, 0, 0, 1, 1, 1])
OBSERVED = np.array([1, 1, 0, 1, 0, 0, 1], bool)
TIMES = track(0, 6)[0]
CLOCK = Clock.of_fixes(TIMES)
KEPT = np.repeat(OBSERVED[1:], 2)


def fixes(seed):
    """The rows with no fix hold nonsense."""
    rng, dense = np.random.default_rng(seed), Dense(TIMES, **PLAIN)
    mean, covariance = dense.moments(STATES[1:])
    moves = rng.multivariate_normal(mean, covariance + dense.noises[0])
    return np.r_[0, 0, np.where(KEPT, moves, rng.normal(0, 500, len(moves)))].reshape(-1, 2)


def log_density(dense, states, xy):
    mean, covariance = dense.moments(states)
    each = [
        stats.multivariate_normal.logpdf(
            xy[1:].ravel()[KEPT], mean[KEPT], (covariance + noise)[KEPT][:, KEPT]
        )
        for noise in dense.noises
    ]
    return special.logsumexp(dense.chances + each)


@pytest.mark.parametrize("velocity", ["carry", "redraw"])
@pytest.mark.parametrize("kind", ["round", "ellipses", "heavy"])
def test_the_density_along_states_is_that_of_the_fixes_alone(kind, velocity):
    axis = np.random.default_rng(0).normal(0, 8, (7, 2))
    share = np.array([0, 0, 0.5, 0.3, 0.5, 0.5, 0.4]).clip(1e-40)[:, None]  # the last two fixes
    arguments = PLAIN | {
        "round": {"drift": np.eye(2)},
        "ellipses": {"ellipses": axis[:, [0, 0, 1]] * axis[:, [0, 1, 1]]},
        "heavy": {"wild_share": share, "wild_error": 30.0},
    }.get(kind)
    arguments["velocity"] = velocity
    xy, site = fixes(0), Switching(STATES, IntegratedOU(**arguments, observed=OBSERVED), CLOCK)
    expected = log_density(Dense(TIMES, **arguments), STATES[1:], xy)
    assert float(quick_jit(Switching.log_prob)(site, xy)) == pytest.approx(expected, abs=1e-8)


def model(tracks):
    mean = numpyro.sample("dwell_mean", numpyro.distributions.LogNormal())
    z = numpyro.sample("states", ContinuousMarkovChain(mean, 1 - np.eye(2), tracks.clock))
    emission = IntegratedOU(**PLAIN, observed=tracks.derived[UNOBSERVED].rows.observed)
    numpyro.sample("position", Switching(z, emission, tracks.clock), obs=tracks.xy)
    missed_fixes(tracks, 2, z)


def log_prior(states, mean):
    """A symmetric chain of two states, seen at the middle of each step."""
    switch = -np.expm1(-(TIMES[2:] - TIMES[:-2]) / mean) / 2
    return np.log(np.where(np.diff(states) != 0, switch, 1 - switch)).sum() - np.log(2)


@pytest.mark.parametrize(("mean", "within"), [(1e6, [1e-3, 1e-3]), (200.0, [0.02, 0.02])])
def test_likelihood_and_states_with_missed_attempts_are_near_enumeration(mean, within):
    """Histories are merged by their moments at a second switch, so rare switches are exact."""
    attempts, chance = np.array([1.0, 1, 3, 1, 0, 1, 1]), np.array([0.3, 0.8])
    dense, every = Dense(TIMES, **PLAIN), oracle.every_sequence(2, 6)
    tries = np.where(OBSERVED[1:], np.log(chance[every]), attempts[1:] * np.log1p(-chance[every]))
    made, point = (
        Derived(Rows(OBSERVED, attempts), labels=True),
        np.log([mean, *chance / (1 - chance)]),
    )
    misses = []
    for seed in range(5):
        xy = fixes(seed)
        joint = tries.sum(axis=1) + [log_prior(z, mean) + log_density(dense, z, xy) for z in every]
        tracks = Tracks(CLOCK, xy, TrackScales(5.0, 10.0, 0.0), derived={UNOBSERVED: made})
        target = Target(model, tracks, cutoffs=Cutoffs(8, 8, 8))
        found = passes.gradient(target, point, np.zeros((1, 2)))[0]
        moving = passes.smoothed(target, point, 2)[1:, 1] - special.softmax(joint) @ every
        misses.append([found - special.logsumexp(joint), abs(moving).max()])
    assert (np.abs(misses) < within).all()
