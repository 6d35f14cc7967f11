"""Every kernel against enumeration and against the dwell prior.

Many copies of one short track, laid end to end as bursts, are as many independent chains.
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import oracle
import pytest
import short_tracks
from scipy import stats

from movezoo import InputError
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.kernels import mutation, rescaling, virtual
from movezoo.inference.kernels.catalogue import KERNELS, find_kernel
from movezoo.inference.kernels.patches import patchwise
from movezoo.inference.kernels.posterior import Posterior
from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64")]

ROWS, COPIES = 6, 300
LEVEL = 1e-4
# With two states, multi-mutation is mutation.
PARTS = {
    "mutation": (mutation.MOVES, mutation.one_run),
    "rescaling": (rescaling.MOVES, rescaling.proposers),
    "virtual": (virtual.MOVES, virtual.proposers),
}


def only(*usual, among=KERNELS):
    """Each kernel's name, marked full unless it is usual. Each case compiles a step of its own."""
    return [name if name in usual else pytest.param(name, marks=pytest.mark.full) for name in among]


@cache
def stepper(name, weighed=False):
    """A kernel's step. If `weighed`, its log Hastings ratios are multiplied by `weight`."""

    def step(hidden, states, seed, weight):
        def weigh(propose, *arguments):
            proposal = propose(*arguments)
            ratio = proposal.log_hastings
            return proposal._replace(log_hastings=jnp.where(ratio > -np.inf, weight * ratio, ratio))

        kernel = KERNELS[name]
        if weighed and name in PARTS:
            moves, proposers = PARTS[name]
            kernel = patchwise(name, moves, lambda p: [partial(weigh, f) for f in proposers(p)])
        return kernel.step(jax.random.key(seed), states, Posterior(hidden, Cutoffs(24, 24, 8)))

    return short_tracks.quick_jit(step)


def measured(clock, dwell, transition, values):
    states = len(transition)
    emission = dist.Normal(np.arange(states, dtype=float), 1.5)
    return short_tracks.observed(SemiMarkovChain(dwell, transition, clock), emission, values)


@cache
def short_series():
    times = short_tracks.track(3, ROWS)[0]
    values = np.random.default_rng(0).normal(0.5, 1.5, ROWS)
    prior = short_tracks.chain_prior(2)
    sequences, posterior, _ = oracle.enumerate_states(
        2, ROWS, lambda z: prior(z, times) + stats.norm(z, 1.5).logpdf(values).sum()
    )
    clock = Clock(np.tile(np.diff(times), COPIES), np.tile(np.arange(ROWS) == 0, COPIES))
    shape, mean = short_tracks.SHAPE[:2], short_tracks.MEAN[:2]
    hidden = measured(
        clock, dist.Gamma(shape, shape / mean), 1 - np.eye(2), np.tile(values, COPIES)
    )
    return hidden, sequences, posterior


@cache
def short_track(states, chain="gamma", velocity="reset"):
    track = short_tracks.track(1, ROWS - 1)
    case = short_tracks.case(*track, states, chain, velocity)
    hidden = short_tracks.hidden_for(
        *short_tracks.bursts([track] * COPIES), states, chain, velocity
    )
    return hidden, case.sequences, case.posterior


def after_one_step(step, hidden, sequences, posterior, weight=1.0, repeats=16):
    """The p-value of exact draws that have each taken a step, and the share that moved."""
    rng = np.random.default_rng(0)
    before = rng.choice(sequences, (repeats, COPIES), p=posterior)
    after = [step(hidden, z.ravel(), seed, weight)[0] for seed, z in enumerate(before)]
    after = np.reshape(jax.device_get(after), before.shape)
    moved = (after != before).any(axis=-1).mean()
    return oracle.p_value(after.reshape(-1, ROWS), sequences, posterior), moved


def dwell_p_value(step, states, weight=1.0):
    """With no data, from bouts that are all alike: the p-value of the bouts' lengths."""
    rows, shape, mean = ROWS * COPIES, 3.0, 5.0
    dwell = dist.Gamma(np.full(states, shape), np.full(states, shape / mean))
    transition = (1 - np.eye(states)) / (states - 1)
    hidden = measured(Clock.of_series(np.arange(rows)), dwell, transition, np.full(rows, np.nan))
    sequence = np.arange(rows) // 4 % states
    for seed in range(12):
        sequence = step(hidden, np.asarray(sequence), seed, weight)[0]
    lengths = np.diff(np.flatnonzero(np.diff(np.asarray(sequence))))
    ended = stats.gamma(shape, scale=mean / shape).cdf(np.arange(1.5, 10))
    seen = np.bincount(np.minimum(lengths, 10) - 1, minlength=10)
    return stats.chisquare(seen, np.diff([0, *ended, 1]) * len(lengths)).pvalue


@pytest.mark.parametrize("name", only(*PARTS, among=["exact", *PARTS]))
def test_keeps_the_posterior_of_two_states(name):
    p_value, moved = after_one_step(stepper(name, True), *short_series())
    assert p_value > LEVEL and moved > 0.3


@pytest.mark.parametrize("name", only("exact", "multi-mutation", "virtual"))
def test_keeps_the_posterior_of_three_states(name):
    p_value, moved = after_one_step(stepper(name), *short_track(3))
    assert p_value > LEVEL and moved > 0.3


@pytest.mark.parametrize("name", only("exact", among=["exact", "mutation"]))
def test_keeps_the_posterior_of_a_markov_chain_when_velocity_carries(name):
    p_value, moved = after_one_step(stepper(name), *short_track(2, "markov", "carry"))
    assert p_value > LEVEL and moved > 0.3


@pytest.mark.parametrize("name", only(*PARTS, among=["exact", *PARTS]))
def test_returns_the_dwell_prior_of_two_states(name):
    assert dwell_p_value(stepper(name, True), 2) > LEVEL


@pytest.mark.parametrize("name", only())
def test_returns_the_dwell_prior_of_ten_states(name):
    assert dwell_p_value(stepper(name), 10) > LEVEL


@pytest.mark.parametrize("name", PARTS)
def test_both_checks_fail_without_the_hastings_factor(name):
    assert after_one_step(stepper(name, True), *short_series(), weight=0.0)[0] < LEVEL**2
    assert dwell_p_value(stepper(name, True), 2, weight=0.0) < LEVEL**2


def test_an_unknown_name_lists_the_kernels():
    with pytest.raises(InputError, match=r"no kernel 'shift'.*exact, mutation"):
        find_kernel("shift")
