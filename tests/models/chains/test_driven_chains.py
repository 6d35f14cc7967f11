"""Chains whose rates differ from row to row, against enumeration."""

from functools import cache

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
import pandas as pd
import pytest
from numpyro import handlers
from scipy import integrate, linalg, special, stats
from short_tracks import MEAN, SHAPE, TRANSITION, bursts, observed, quick_jit, step_matrix, track

import movezoo
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.kernels.posterior import Posterior

pytestmark = pytest.mark.usefixtures("x64")
STEPS, OFF, SHORTEST = 5, 1 - np.eye(3), 3.0
CUTS = Cutoffs(8, 8, 8)
RNG = np.random.default_rng(0)
TRACKS = [track(seed, STEPS) for seed in (1, 2)]
CLOCK, XY = bursts(TRACKS)
SHIFTS = RNG.normal(size=(2, STEPS + 1, 3, 3)) * OFF  # by animal and fix
STRETCH = RNG.lognormal(0, 0.5, (2, 3))  # by animal
CENTRES, INITIAL = np.array([-8.0, 0.0, 12.0]), np.array([0.2, 0.5, 0.3])


@cache
def survival_of(animal):
    scales = MEAN * STRETCH[animal] / SHAPE
    dwells = [stats.gamma(a, scale=scale) for a, scale in zip(SHAPE, scales, strict=True)]
    return oracle.scipy_survival(dwells, SHORTEST)


def semi_markov_prior(animal, states, times):
    whole, under_way, mean = survival_of(animal)
    spent, middle = oracle.equilibrium(TRANSITION[3]) * mean, (times[:-1] + times[1:]) / 2
    chance = spent[states[0]] / spent.sum()
    for state, first, end in oracle.runs(states):
        lasts, before = under_way if first == 0 else whole, 1.0
        for step in range(first + 1, min(end + 1, STEPS)):
            rates = TRANSITION[3][state] * np.exp(SHIFTS[animal, step + 1, state])
            now = lasts(state, middle[step] - times[first])
            stay, before = (now / before) ** rates.sum(), now
            chance *= stay if step < end else (1 - stay) * rates[states[end]] / rates.sum()
    return np.log(chance) if chance > 0 else -np.inf


def markov_prior(animal, states, times):
    means = MEAN * STRETCH[animal]
    spent, gaps = oracle.equilibrium(TRANSITION[3]) * means, np.diff((times[:-1] + times[1:]) / 2)
    total = np.log(spent[states[0]] / spent.sum())
    for step, gap in enumerate(gaps, 1):
        rates = TRANSITION[3] * np.exp(SHIFTS[animal, step + 1]) / means[:, None]
        matrix = linalg.expm((rates - np.diag(rates.sum(axis=1))) * gap)
        total += np.log(matrix[states[step - 1], states[step]])
    return total


def discrete_prior(animal, states, times):
    total = np.log(INITIAL[states[0]])
    for step in range(1, STEPS):
        matrix = special.softmax(np.log(step_matrix(3)) + SHIFTS[animal, step + 1], axis=1)
        moves = max(round((times[step + 1] - times[step]) / 2), 1)
        total += np.log(np.linalg.matrix_power(matrix, moves)[states[step - 1], states[step]])
    return total


def chain_of(kind, shifts):
    stretch = STRETCH.repeat(STEPS + 1, axis=0)
    if kind is discrete_prior:
        chain = movezoo.MarkovChain(step_matrix(3), CLOCK, initial=INITIAL, interval=2.0)
    elif kind is markov_prior:
        chain = movezoo.ContinuousMarkovChain(MEAN * stretch, TRANSITION[3], CLOCK)
    else:
        dwell, stretch = dist.Gamma(SHAPE, SHAPE / MEAN), jax.numpy.asarray(stretch)
        chain = movezoo.SemiMarkovChain(dwell, TRANSITION[3], CLOCK, SHORTEST, stretch=stretch)
    return chain.driven_by(shifts.reshape(-1, 3, 3))


@pytest.mark.parametrize("prior", [semi_markov_prior, markov_prior, discrete_prior])
def test_the_filter_and_one_sequence_match_enumeration(prior):
    def joint(animal, states):
        times, xy = TRACKS[animal]
        return prior(animal, states, times) + stats.norm.logpdf(xy[1:, 0], CENTRES[states], 9).sum()

    every = [oracle.enumerate_states(3, STEPS, lambda z, a=a: joint(a, z)) for a in (0, 1)]
    drawn = [sequences[np.argsort(chances)[-20]] for sequences, chances, _ in every]

    @quick_jit
    def ours(shifts, states):
        hidden = observed(chain_of(prior, shifts), dist.Normal(CENTRES, 9), XY[:, 0])
        return filter_for(hidden, CUTS).log_likelihood(), Posterior(hidden, CUTS).terms(
            states
        ).sum()

    total, one = ours(SHIFTS, np.hstack([np.r_[z[0], z] for z in drawn]))
    assert total == pytest.approx(every[0][2] + every[1][2], abs=1e-6)
    assert one == pytest.approx(joint(0, drawn[0]) + joint(1, drawn[1]), abs=1e-6)


def test_the_gradient_of_a_chain_that_opens_differently_for_each_animal():
    def total(scale):
        means = MEAN * STRETCH.repeat(STEPS + 1, axis=0) ** scale
        chain = movezoo.ContinuousMarkovChain(means, TRANSITION[3], CLOCK)
        chain = chain.driven_by(scale * SHIFTS.reshape(-1, 3, 3))
        return filter_for(observed(chain, dist.Normal(CENTRES, 9), XY[:, 0]), CUTS).log_likelihood()

    both = quick_jit(jax.value_and_grad(total))
    np.testing.assert_allclose(both(1.0)[1], (both(1.00001)[0] - both(0.99999)[0]) / 2e-5, 1e-6)


def test_a_discrete_chain_s_bouts_are_geometric():
    clock = movezoo.Clock.of_fixes(5.0 * np.arange(9))
    chain = movezoo.MarkovChain(np.array([[0.9, 0.1], [0.4, 0.6]]), clock)
    steps = np.array([0.4, 1.0, 1.45, 1.5, 1.55, 7.5])
    expected = stats.geom.sf(np.floor(steps)[:, None], [0.1, 0.4])
    np.testing.assert_allclose(chain.bout_survival(5 * steps), expected)


def test_two_modes_and_the_mean_bout_under_a_scaled_hazard():
    series = movezoo.read_series(pd.DataFrame({"value": np.arange(2000.0)}))
    values = {"dwell_mean": 46.0, "dwell_shape": 5.0, "dwell_ratio": 6.0, "dwell_long_share": 0.2}
    values = {k: np.full(2, v) for k, v in values.items()} | {"transition": 1 - np.eye(2)}
    minutes, factors = np.array([10.0, 30.0, 150.0]), np.array([0.3, 1.0, 5.0])

    @quick_jit
    def ours(values):
        chain = handlers.substitute(movezoo.bouts, values)(series, 2, "two-mode", shortest_bout=6.0)
        return chain.bout_survival(minutes), chain.bout_mean(factors, 1.0)

    def lasts(t):  # 0.8 * 20 + 0.2 * 120 is the 40 minutes beyond the shortest
        return 0.8 * stats.gamma.sf(t - 6, 5, scale=4) + 0.2 * stats.gamma.sf(t - 6, 5, scale=24)

    survival, means = ours(values)
    np.testing.assert_allclose(survival[:, 1], lasts(minutes), rtol=1e-5)
    expected = [integrate.quad(lambda t, f=f: lasts(t) ** f, 0, 3e3, limit=99)[0] for f in factors]
    np.testing.assert_allclose(means[:, 0], expected, rtol=1e-3)
