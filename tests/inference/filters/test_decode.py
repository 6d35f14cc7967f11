"""Decoding against enumeration. Tracks are repeated as bursts, so that one straddles two blocks."""

from functools import partial

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
import pytest
from scipy import stats
from short_tracks import TRANSITION, bursts, case, hidden_for, observed, quick_jit, track

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.filters.forward import BLOCK
from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching

pytestmark = pytest.mark.usefixtures("x64")
FIXES = 7
COPIES = BLOCK // FIXES + 2
EXACT, THINNED = Cutoffs(256, 8, 8), Cutoffs(16, 4, 4)


@partial(quick_jit, static_argnums=(1, 3))
def sequences(hidden, cutoffs, key, draws, best=False):
    return filter_for(hidden, cutoffs).sample(key, draws, best)[:2]


def _smooth(hidden, cutoffs):
    none = np.zeros((len(hidden.chain.clock.step), hidden.chain.states))
    probabilities = jax.grad(
        lambda x: filter_for(hidden, cutoffs).log_likelihood(x, smoothing=True)
    )(none)
    return probabilities, filter_for(hidden, cutoffs).sample(jax.random.key(0), 1)[2]


smooth = quick_jit(_smooth, static_argnums=1)


@pytest.fixture(scope="module", params=[(0, 0.0), (1, 0.0), (2, 7.0)], ids=str)
def repeated(request):
    seed, shortest = request.param
    one = track(seed, FIXES - 1)
    with jax.enable_x64():
        hidden = hidden_for(*bursts([one] * COPIES), 3, shortest=shortest)
        return hidden, case(*one, 3, shortest=shortest)


def test_smoothed_probabilities(repeated):
    hidden, answer = repeated
    expected = np.tensordot(answer.posterior, np.eye(3)[answer.sequences], 1)
    np.testing.assert_allclose(smooth(hidden, EXACT)[0], np.tile(expected, (COPIES, 1)), atol=1e-7)


def test_one_step_terms_sum_to_the_likelihood(repeated):
    hidden, answer = repeated
    terms = np.asarray(quick_jit(lambda x: filter_for(x, EXACT).one_step_terms())(hidden))
    np.testing.assert_allclose(
        terms.reshape(COPIES, -1).sum(axis=1), answer.log_likelihood, atol=1e-7
    )
    np.testing.assert_allclose(smooth(hidden, EXACT)[1].log_density, terms, atol=1e-10)


def test_lanes_change_no_result(repeated):
    hidden, answer = repeated
    assert COPIES % 4 == 0

    @quick_jit
    def in_lanes(hidden):
        laned = filter_for(hidden, EXACT, lanes=4)
        none = np.zeros((COPIES * FIXES, 3))
        smoothed = jax.grad(lambda x: laned.log_likelihood(x, smoothing=True))(none)
        return smoothed, laned.sample(jax.random.key(0), 125)

    smoothed, (draws, _, forecasts) = jax.device_get(in_lanes(hidden))
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-9), (smoothed, forecasts), smooth(hidden, EXACT)
    )
    assert oracle.p_value(draws.reshape(-1, FIXES), answer.sequences, answer.posterior) > 1e-3


def test_each_one_step_term_is_a_ratio_of_likelihoods():
    times, xy = track(3, FIXES - 1)
    totals = [case(times[:n], xy[:n], 3).log_likelihood for n in range(2, FIXES + 1)]
    terms = smooth(hidden_for(*bursts([(times, xy)] * COPIES), 3), EXACT)[1].log_density
    np.testing.assert_allclose(np.asarray(terms)[:FIXES], np.diff([0, 0, *totals]), atol=1e-7)


def test_best_sequence(repeated):
    hidden, answer = repeated
    best = np.asarray(sequences(hidden, EXACT, jax.random.key(0), 125, True)[0])
    assert (best.reshape(-1, FIXES) == answer.sequences[answer.posterior.argmax()]).all()


def test_sampled_sequences(repeated):
    hidden, answer = repeated
    draws = np.asarray(sequences(hidden, EXACT, jax.random.key(0), 125, False)[0])
    assert oracle.p_value(draws.reshape(-1, FIXES), answer.sequences, answer.posterior) > 1e-3


def long_bouts(clock, xy):
    shape, mean = np.array([4.0, 2.0]), np.array([60.0, 90.0])
    chain = SemiMarkovChain(dist.Gamma(shape, shape / mean), TRANSITION[2], clock)
    return observed(chain, IntegratedOU(np.array([6.0, 3.0]), np.array([5.0, 12.0]), 1.0), xy)


@pytest.fixture(scope="module")
def simulated():
    @quick_jit
    def simulate(hidden, key):
        first, second = jax.random.split(key)
        site = hidden.recursive.site
        return Switching(hidden.chain.sample(first), site.emission, site.clock).sample(second)

    clock = Clock.of_fixes(track(0, 1125)[0])
    with jax.enable_x64():
        return long_bouts(clock, simulate(long_bouts(clock, None), jax.random.key(0)))


@pytest.mark.full
def test_draws_through_thinned_cells_match_the_smoothed_probabilities(simulated):
    chance = np.asarray(smooth(simulated, THINNED)[0])[:, 1].clip(0, 1)
    count = np.asarray(sequences(simulated, THINNED, jax.random.key(0), 1000, False)[0]).sum(axis=0)
    tails = np.minimum(
        stats.binom.cdf(count, 1000, chance), stats.binom.sf(count - 1, 1000, chance)
    )
    assert tails.min() > 1e-3 / len(tails)


def test_quantiles_are_uniform_under_the_model(simulated):
    quantiles = np.asarray(smooth(simulated, THINNED)[1].kalman)[1:]
    assert stats.kstest(quantiles.ravel(), "uniform").pvalue > 1e-3
