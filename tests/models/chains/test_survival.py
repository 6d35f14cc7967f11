"""The tabulated survival functions against SciPy's, with one state for each shape."""

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
import pytest
from scipy import special, stats
from short_tracks import quick_jit

from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
CLOCK = Clock.of_fixes(5.0 * np.arange(2000))
AGES = np.geomspace(0.01, 9000, 200)
T, MEAN = AGES[:, None], np.array([30.0, 2.0, 3000.0, 500.0, 100.0])


@quick_jit
def tabulate(dwell, shortest=0.0):
    states = dwell.batch_shape[0]
    chain = SemiMarkovChain(dwell, (1 - np.eye(states)) / (states - 1), CLOCK, shortest)
    table = chain.survival()
    return table.whole(AGES), table.under_way(AGES), table.mean


# Each gives the dwell, SciPy's twin, and the share of the mean that comes from bouts longer than T.
def gamma():
    shape = np.array([0.02, 0.19, 1.0, 10.0, 300.0])
    longer = stats.gamma(shape + 1, scale=MEAN / shape).sf(T)
    return dist.Gamma(shape, shape / MEAN), stats.gamma(shape, scale=MEAN / shape), longer


def lognormal():
    shape = np.array([3.0, 1.5, 1.0, 0.3, 0.05])
    longer = stats.lognorm(shape, scale=MEAN * np.exp(shape**2)).sf(T)
    return dist.LogNormal(np.log(MEAN), shape), stats.lognorm(shape, scale=MEAN), longer


def weibull():
    shape = np.array([0.15, 0.5, 1.0, 4.0, 20.0])
    longer = special.gammaincc(1 + 1 / shape, (T / MEAN) ** shape)
    return dist.Weibull(MEAN, shape), stats.weibull_min(shape, scale=MEAN), longer


def exponential():
    return dist.Exponential(1 / MEAN), stats.expon(scale=MEAN), stats.gamma(2, scale=MEAN).sf(T)


def assert_same(hazard, chance):
    """As probabilities, and as logs far into the tail."""
    hazard, held = np.asarray(hazard), chance > 1e-30
    assert np.isfinite(hazard).all()
    np.testing.assert_allclose(np.exp(-hazard), chance, atol=1e-5, rtol=0)
    np.testing.assert_allclose(hazard[held], -np.log(chance[held]), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", [gamma, lognormal, weibull, exponential])
def test_survival_equals_scipy(family):
    dwell, twin, longer = family()
    whole, under_way, mean = tabulate(dwell, 0.0)
    np.testing.assert_allclose(mean, twin.mean(), rtol=1e-7)
    assert_same(whole, twin.sf(T))
    assert_same(under_way, longer - T * twin.sf(T) / twin.mean())


def test_a_shortest_bout_delays_the_dwell():
    whole, under_way, mean = jax.device_get(tabulate(exponential()[0], 60.0))
    *expected, expected_mean = oracle.scipy_survival([stats.expon(scale=m) for m in MEAN], 60.0)
    np.testing.assert_allclose(mean, expected_mean, rtol=1e-7)
    for hazard, chance in zip((whole, under_way), expected, strict=True):
        assert_same(hazard[::25, 0], np.array([chance(0, age) for age in AGES[::25]]))


def test_a_mixture_is_a_dwell_distribution():
    weights, scale = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([[2.0, 200.0], [10.0, 50.0]])
    dwell = dist.MixtureSameFamily(dist.Categorical(weights), dist.Exponential(1 / scale))
    whole, under_way, _ = tabulate(dwell)
    each = weights * stats.expon(scale=scale).sf(T[..., None])
    assert_same(whole, each.sum(axis=-1))
    assert_same(under_way, (each * scale).sum(axis=-1) / (weights * scale).sum(axis=-1))


def test_gradient_is_finite_where_the_density_underflows():
    def total(shape):
        return sum(x.sum() for x in tabulate.__wrapped__(dist.Weibull(MEAN, shape)))

    assert np.isfinite(quick_jit(jax.grad(total))(np.array([0.1, 1.0, 5.0, 40.0, 200.0]))).all()
