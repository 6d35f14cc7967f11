"""The filter's likelihood and gradient. Cases share shapes, as compiling is most of the cost."""

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
import pytest
from scipy import stats
from short_tracks import (
    ERROR,
    MEAN,
    SHAPE,
    SIGMA,
    TAU,
    TRANSITION,
    bursts,
    case,
    chain_for,
    chain_prior,
    hidden_for,
    observed,
    quick_jit,
    tabulated_survival,
    track,
)

from movezoo.inference.filters import forward
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.hidden import Hidden
from movezoo.models.parts.chains.markov import ContinuousMarkovChain
from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching
from movezoo.reading.tracks import read_tracks

pytestmark = pytest.mark.usefixtures("x64")
_compiled = quick_jit(
    lambda hidden, cutoffs: filter_for(hidden, cutoffs).log_likelihood(), static_argnums=1
)


def log_likelihood(hidden, *cutoffs):
    return float(_compiled(hidden, Cutoffs(*cutoffs or (256, 20, 20))))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("states", "chain", "shortest"),
    [
        (1, "gamma", 0.0),
        (2, "gamma", 0.0),
        (3, "gamma", 0.0),
        (3, "gamma", 9.0),
        (3, "markov", 0.0),
        (3, "discrete", 0.0),
    ],
)
def test_equals_enumeration(states, chain, shortest, seed):
    answer = case(*track(seed), states, chain, shortest=shortest, own_survival=True)
    assert log_likelihood(answer.hidden) == pytest.approx(answer.log_likelihood, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shortest", [0.0, 9.0])
def test_carried_velocity_is_near_enumeration(shortest, seed):
    answer = case(*track(seed), velocity="carry", shortest=shortest)
    assert log_likelihood(answer.hidden) == pytest.approx(answer.log_likelihood, abs=0.05)


@pytest.mark.parametrize("chain", ["gamma", "markov", "discrete"])
def test_bursts_are_independent_and_a_lone_fix_adds_nothing(chain):
    first, lone, last = track(0, 3), track(1, 0), track(2, 2)
    expected = sum(case(*each, 3, chain).log_likelihood for each in (first, last))
    hidden = hidden_for(*bursts([first, lone, last]), 3, chain)
    assert log_likelihood(hidden) == pytest.approx(expected, abs=1e-8)


def test_memoryless_streams_skip_their_missing_rows():
    rng = np.random.default_rng(0)
    clock = Clock.of_series(track(0, 6)[0])
    edges = np.r_[0, np.cumsum(clock.step)]
    centre, rate = np.array([-1.0, 0.0, 2.0]), np.array([1.0, 3.0, 6.0])
    levels, counts = rng.normal(size=7), rng.poisson(3, 7).astype(float)
    levels[[0, 3]] = counts[[3, 6]] = np.nan
    chain = chain_for(clock, 3)
    prior = chain_prior(3, survival=tabulated_survival(chain, edges))
    scores = np.nan_to_num(stats.norm.logpdf(levels[:, None], centre))
    scores += np.nan_to_num(stats.poisson.logpmf(counts[:, None], rate))
    *_, expected = oracle.enumerate_states(
        3, 7, lambda z: prior(z, edges) + scores[range(7), z].sum()
    )

    streams = {
        "level": observed(chain, dist.Normal(centre), levels).streams["seen"],
        "count": observed(chain, dist.Poisson(rate), counts).streams["seen"],
    }
    assert log_likelihood(Hidden(chain, streams)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("chain", "velocity"), [("gamma", "reset"), ("markov", "carry")])
def test_gradient_equals_finite_differences(chain, velocity):
    """Two blocks, thinned cells, several bursts and a second stream with missing rows."""
    clock, xy = bursts([track(0, 20), track(1, 0), track(2, forward.BLOCK + 14)])
    levels = np.where(np.arange(len(xy)) % 5, np.random.default_rng(0).normal(size=len(xy)), np.nan)

    def total(point):
        tau, sigma, error, shape, mean, odds, spread = jax.numpy.exp(point)
        transition = TRANSITION[3] * odds / (TRANSITION[3] * odds).sum(axis=1, keepdims=True)
        part = ContinuousMarkovChain(mean, transition, clock)
        if chain == "gamma":
            part = SemiMarkovChain(dist.Gamma(shape, shape / mean), transition, clock, 4.0)
        hidden = observed(part, IntegratedOU(tau, sigma, error, velocity=velocity), xy)
        hidden.streams["level"] = observed(part, dist.Normal(0, spread), levels).streams["seen"]
        return filter_for(hidden, Cutoffs(16, 4, 4)).log_likelihood()

    both = quick_jit(jax.value_and_grad(total))
    point = np.log([TAU, SIGMA, [ERROR] * 3, SHAPE, MEAN, [1, 2, 3], [1, 2, 3]])
    nudges = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    differences = [(float(both(point + h)[0]) - float(both(point - h)[0])) / 2e-5 for h in nudges]
    np.testing.assert_allclose(np.ravel(both(point)[1]), differences, rtol=1e-6, atol=1e-6)


def test_cut_offs_hold_for_long_bouts(seed=0):
    """The states move alike and last about 60 fixes, so old cells carry the weight."""
    times = track(seed, 300)[0]
    clock, shape, mean = Clock.of_fixes(times), np.array([0.7, 5.0]), np.array([200.0, 300.0])
    tau, sigma = np.array([6.0, 3.0]), np.array([6.0, 7.0])
    chain = SemiMarkovChain(dist.Gamma(shape, shape / mean), TRANSITION[2], clock)
    emission = IntegratedOU(tau, sigma, ERROR)
    xy = np.asarray(_simulate(chain, emission, jax.random.key(seed)))
    hidden = observed(chain, emission, xy)

    expected = oracle.two_gamma_states(times, xy, tau, sigma, ERROR, shape, mean)
    assert log_likelihood(hidden, 304, 304, 304) == pytest.approx(expected, abs=1e-6)
    assert log_likelihood(hidden, *Cutoffs().accurate()) == pytest.approx(expected, abs=0.01)
    assert log_likelihood(hidden, *Cutoffs()) == pytest.approx(expected, abs=0.1)


@quick_jit
def _simulate(chain, emission, key):
    first, second = jax.random.split(key)
    return Switching(chain.sample(first), emission, chain.clock).sample(second)


@pytest.mark.full
def test_the_accurate_cut_offs_hold_on_real_sheep(real_data):
    tracks = read_tracks(real_data / "tracks" / "sheep_serrato.csv")
    shape, mean = np.array([0.189, 0.691]), np.array([30.3, 29.1])
    chain = SemiMarkovChain(dist.Gamma(shape, shape / mean), TRANSITION[2], tracks.clock)
    tau, sigma = np.array([1.725, 5.41]), np.array([1.839, 55.9])
    emission = IntegratedOU(tau, sigma, 10.32, rounding=tracks.scales.rounding)
    hidden = observed(chain, emission, tracks.xy)
    optimised = jax.jit(
        lambda hidden, cutoffs: filter_for(hidden, cutoffs).log_likelihood(), static_argnums=1
    )
    default, full = (
        float(optimised(hidden, c)) for c in (Cutoffs().accurate(), Cutoffs(1024, 1024, 256))
    )
    assert default == pytest.approx(full, abs=0.1)
