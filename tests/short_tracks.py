"""Short irregular tracks, each with its filter input and its answer by enumeration."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import oracle
from scipy import stats

from movezoo.inference.sum_out import Hidden, Stream
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.integrated_ou import IntegratedOU
from movezoo.models.parts.markov import ContinuousMarkovChain
from movezoo.models.parts.semi_markov import SemiMarkovChain
from movezoo.models.parts.switching import SummedOut, Switching

TAU, SIGMA, ERROR = np.array([6.0, 3.0, 15.0]), np.array([4.0, 9.0, 20.0]), 3.0
SHAPE, MEAN = np.array([0.6, 3.0, 1.5]), np.array([12.0, 9.0, 20.0])
TRANSITION = {
    1: np.zeros((1, 1)),
    2: 1 - np.eye(2),
    3: np.array([[0, 0.3, 0.7], [0.6, 0, 0.4], [0.8, 0.2, 0]]),
}


class Case(NamedTuple):
    hidden: Hidden
    sequences: np.ndarray  # of fixes: the first repeats the second
    posterior: np.ndarray
    log_likelihood: float


def track(seed, steps):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.5, 8.0, steps + 1))
    moves = rng.normal(size=(steps + 1, 2)) * rng.choice([6.0, 20.0], (steps + 1, 1))
    return times, np.cumsum(moves, axis=0)


def hidden_for(clock, xy, states=2, chain="gamma", velocity="reset", shortest=0.0):
    shape, mean, transition = SHAPE[:states], MEAN[:states], TRANSITION[states]
    if chain == "markov":
        part = ContinuousMarkovChain(mean, transition, clock)
    else:
        part = SemiMarkovChain(dist.Gamma(shape, shape / mean), transition, clock, shortest)
    emission = IntegratedOU(TAU[:states], SIGMA[:states], ERROR, velocity=velocity)
    return Hidden(part, {"position": Stream(Switching(SummedOut(), emission, clock), xy)})


def tabulated_survival(chain):
    """The chain's own survival values, so that a test sees the filter's error alone."""
    table = jax.jit(type(chain).survival)(chain)
    whole, under_way = jax.jit(type(table).whole), jax.jit(type(table).under_way)
    known = {}

    def cached(curve):
        def chance(state, age):
            if (curve, age) not in known:
                known[curve, age] = np.exp(-np.asarray(curve(table, age)))
            return known[curve, age][state]

        return chance

    return cached(whole), cached(under_way), np.asarray(table.mean)


def case(times, xy, states=2, chain="gamma", velocity="reset", shortest=0.0, own_survival=False):
    hidden = hidden_for(Clock.of_fixes(times), xy, states, chain, velocity, shortest)
    shape, mean, transition = SHAPE[:states], MEAN[:states], TRANSITION[states]
    if chain == "markov":
        prior = oracle.markov_prior((transition - np.eye(states)) / mean[:, None])
    else:
        dwells = [stats.gamma(a, scale=m / a) for a, m in zip(shape, mean, strict=True)]
        survival = oracle.scipy_survival(dwells, shortest)
        if own_survival:
            survival = tabulated_survival(hidden.chain)
        prior = oracle.semi_markov_prior(survival, transition)
    density = (oracle.carry_density if velocity == "carry" else oracle.reset_density)(
        TAU, SIGMA, ERROR
    )
    every, posterior, total = oracle.enumerate_states(
        states, len(times) - 1, lambda z: prior(z, times) + density(z, times, xy)
    )
    return Case(hidden, np.hstack([every[:, :1], every]), posterior, total)
