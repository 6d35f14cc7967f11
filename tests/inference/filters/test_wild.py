"""Heavy errors, against enumeration over the states and over which fixes are wild."""

import jax
import numpy as np
import numpyro
import oracle
import pytest
from dense_tracks import Dense
from scipy import special, stats
from short_tracks import ERROR, TAU, chain_for, chain_prior, quick_jit, track

from movezoo.inference import passes
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.target import Target
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks, TrackScales
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.errors import InputError

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
HEAVY = {
    "tau": TAU[:2],
    "sigma": np.array([2.0, 20.0]),
    "error": ERROR,
    "velocity": "carry",
    "wild_error": 150.0,
    "wild_share": 0.05,
}
STATES = np.array([0, 0, 0, 0, 1, 1, 1])
TIMES = track(0, 6)[0]
CLOCK = Clock.of_fixes(TIMES)
log_prob = quick_jit(Switching.log_prob)


def spoilt(seed, wild):
    """A track from the dense Gaussian, with these fixes 200 m off."""
    rng, dense = np.random.default_rng(seed), Dense(TIMES, **HEAVY)
    mean, covariance = dense.moments(STATES[1:])
    moves = mean + np.linalg.cholesky(covariance + dense.noises[0]) @ rng.normal(size=len(mean))
    xy, angles = np.r_[0, 0, moves].reshape(-1, 2), rng.uniform(0, 2 * np.pi, len(wild))
    xy[wild] += 200 * np.column_stack([np.cos(angles), np.sin(angles)])
    return xy


@pytest.mark.parametrize("ellipses", [False, True])
def test_the_density_along_states_is_exact_if_only_the_last_two_fixes_are_in_doubt(ellipses):
    share = np.array([1, 0, 0, 1, 0, 0.2, 0.4]).clip(1e-40, 1)[:, None]
    arguments = HEAVY | {"wild_share": share, "wild_error": np.linspace(20, 40, 7)[:, None]}
    if ellipses:
        axis = np.random.default_rng(0).normal(0, 8, (7, 2))
        arguments |= {"ellipses": axis[:, [0, 0, 1]] * axis[:, [0, 1, 1]], "drift": np.eye(2)}
    xy, site = spoilt(0, []), Switching(STATES, IntegratedOU(**arguments), CLOCK)
    with np.errstate(divide="ignore"):
        expected = Dense(TIMES, **arguments).log_density(STATES[1:], xy)
    assert float(log_prob(site, xy)) == pytest.approx(expected, abs=1e-8)


def model(tracks):
    error = numpyro.sample("error", numpyro.distributions.LogNormal())
    z = numpyro.sample("states", chain_for(tracks.clock, chain="markov"))
    emission = IntegratedOU(**HEAVY | {"error": error})
    numpyro.sample("position", Switching(z, emission, tracks.clock), obs=tracks.xy)


@pytest.mark.parametrize("wild", [[], [0], [1], [2], [3], [5], [2, 3], [6]], ids=str)
def test_likelihood_states_and_wild_fixes_are_near_enumeration(wild):
    """The memory is short, so that the last filter must pool."""
    dense, prior, misses = Dense(TIMES, **HEAVY), chain_prior(chain="markov"), []
    every = oracle.every_sequence(2, 6)
    for seed in range(3):
        xy = spoilt(seed, wild)
        joint = np.array([prior(z, TIMES) + dense.joint(z, xy) for z in every])
        posterior = special.softmax(joint)
        tracks = Tracks(CLOCK, xy, TrackScales(5.0, 10.0, 0.0))
        target, point = Target(model, tracks, cutoffs=Cutoffs(3, 3, 3)), np.log([ERROR])
        misses.append(
            [
                passes.gradient(target, point, np.zeros((1, 2)))[0] - special.logsumexp(joint),
                abs(passes.smoothed(target, point, 2)[1:, 1] - posterior.sum(1) @ every).max(),
                abs(
                    passes.wild_probabilities(target, point, 2) - posterior.sum(0) @ dense.wild
                ).max(),
            ]
        )
    # A wild second fix leaves the first unchecked when its two cases are merged.
    assert (np.abs(misses) < ([3.5, 0.4, 0.01] if wild == [1] else [0.05, 0.08, 0.01])).all()


def test_samples_are_wild_one_fix_at_a_time():
    """An animal that hardly moves shows each fix's error against the first's."""
    part = IntegratedOU(**HEAVY | {"sigma": 1e-3, "error": 0.01, "wild_share": 0.1})
    site = Switching(np.zeros(8, int), part, Clock.of_fixes(track(0)[0]))
    xy = np.asarray(quick_jit(lambda key: site.sample(key, (4000,)))(jax.random.key(0)))
    errors = xy - np.median(xy, axis=1, keepdims=True)
    wild = np.hypot(*errors.T).T > 1
    clear = wild.sum(axis=1) < 4  # or the median may be wild itself
    np.testing.assert_allclose(wild.mean(axis=0), 0.1, atol=0.02)
    assert abs(np.corrcoef(wild[clear].T) - np.eye(8)).max() < 0.08
    assert stats.kstest(errors[wild & clear[:, None]].ravel() / 150, "norm").pvalue > 1e-3


def test_refuses_to_reset_and_half_a_mixture():
    with pytest.raises(InputError, match="need velocity=carry"):
        IntegratedOU(**HEAVY | {"velocity": "reset"})
    with pytest.raises(InputError, match="both or neither"):
        IntegratedOU(1.0, 1.0, 1.0, wild_error=50.0)
