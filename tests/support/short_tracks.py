"""Short irregular tracks, each with its filter input and its answer by enumeration."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
from scipy import stats

from movezoo.inference.hidden import Hidden, Stream
from movezoo.models.parts.chains.markov import ContinuousMarkovChain, MarkovChain
from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import SummedOut, Switching

TAU, SIGMA, ERROR = np.array([6.0, 3.0, 15.0]), np.array([4.0, 9.0, 20.0]), 3.0
SHAPE, MEAN = np.array([0.6, 3.0, 1.5]), np.array([12.0, 9.0, 20.0])
TRANSITION = {
    1: np.zeros((1, 1)),
    2: 1 - np.eye(2),
    3: np.array([[0, 0.3, 0.7], [0.6, 0, 0.4], [0.8, 0.2, 0]]),
}

# Small cases spend their time compiling, and half of that optimising machine code.
quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


class Case(NamedTuple):
    hidden: Hidden
    sequences: np.ndarray  # of fixes: the first repeats the second
    posterior: np.ndarray
    log_likelihood: float


def track(seed, steps=7):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.5, 8.0, steps + 1))
    moves = rng.normal(size=(steps + 1, 2)) * rng.choice([6.0, 20.0], (steps + 1, 1))
    return times, np.cumsum(moves, axis=0)


def step_matrix(states):
    leave = 4 / MEAN[:states]
    return np.diag(1 - leave) + leave[:, None] * TRANSITION[states]


def chain_for(clock, states=2, chain="gamma", shortest=0.0):
    shape, mean, transition = SHAPE[:states], MEAN[:states], TRANSITION[states]
    if chain == "markov":
        return ContinuousMarkovChain(mean, transition, clock)
    if chain == "discrete":
        return MarkovChain(step_matrix(states), clock)
    return SemiMarkovChain(dist.Gamma(shape, shape / mean), transition, clock, shortest)


def observed(chain, emission, value):
    return Hidden(chain, {"seen": Stream(Switching(SummedOut(), emission, chain.clock), value)})


def hidden_for(clock, xy, states=2, chain="gamma", velocity="reset", shortest=0.0):
    emission = IntegratedOU(TAU[:states], SIGMA[:states], ERROR, velocity=velocity)
    return observed(chain_for(clock, states, chain, shortest), emission, xy)


@quick_jit
def _tabulated(chain, ages):
    table = chain.survival()
    return table.whole(ages), table.under_way(ages), table.mean


def tabulated_survival(chain, times):
    """The chain's own survival values, so that a test sees the filter's error alone."""
    ages = ((times[:-1] + times[1:]) / 2 - times[:-1, None]).ravel()
    whole, under_way, mean = jax.device_get(_tabulated(chain, ages))

    def lookup(hazards):
        chances = dict(zip(ages, np.exp(-hazards), strict=True))
        return lambda state, age: chances[age][state]

    return lookup(whole), lookup(under_way), mean


def chain_prior(states=2, chain="gamma", shortest=0.0, survival=None):
    shape, mean, transition = SHAPE[:states], MEAN[:states], TRANSITION[states]
    if states == 1:
        return lambda *_: 0.0
    if chain == "markov":
        return oracle.markov_prior((transition - np.eye(states)) / mean[:, None])
    if chain == "discrete":
        return oracle.discrete_prior(step_matrix(states))
    dwells = [stats.gamma(a, scale=m / a) for a, m in zip(shape, mean, strict=True)]
    return oracle.semi_markov_prior(survival or oracle.scipy_survival(dwells, shortest), transition)


def case(times, xy, states=2, chain="gamma", velocity="reset", shortest=0.0, own_survival=False):
    hidden = hidden_for(Clock.of_fixes(times), xy, states, chain, velocity, shortest)
    own_survival &= chain == "gamma" and states > 1
    survival = tabulated_survival(hidden.chain, times) if own_survival else None
    prior = chain_prior(states, chain, shortest, survival)
    density = (oracle.carry_density if velocity == "carry" else oracle.reset_density)(
        TAU, SIGMA, ERROR
    )
    every, posterior, total = oracle.enumerate_states(
        states, len(times) - 1, lambda z: prior(z, times) + density(z, times, xy)
    )
    return Case(hidden, np.hstack([every[:, :1], every]), posterior, total)


def bursts(tracks):
    """The clock and positions of (times, xy) tracks laid end to end."""
    times, xy = zip(*tracks, strict=True)
    labels = np.repeat(np.arange(len(times)), [len(each) for each in times])
    return Clock.of_fixes(np.concatenate(times), labels), np.concatenate(xy)
