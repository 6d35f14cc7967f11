"""Markov and semi-Markov chains with hierarchical Dirichlet process priors on their transitions.

They use the weak-limit approximation: the weights have a finite Dirichlet prior, which tends to the
Dirichlet process as the number of available states grows.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import LogNormal

from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.chains.counted import CountedChain
from movezoo.models.parts.chains.markov import MarkovChain
from movezoo.models.parts.conjugate.dirichlet_process import HierarchicalDirichlet, Kind
from movezoo.models.parts.data import Series
from movezoo.models.parts.declare import about


def hdp_transitions(
    states: int, gamma: Array, alpha: Array, kind: Kind, kappa: Array | float = 0.0
) -> tuple[Array, Array]:
    """Sample the shared weights beta and the transition matrix pi, as the site `switches`."""
    ones = jnp.ones(states)
    value = numpyro.sample(
        "switches", HierarchicalDirichlet(gamma, ones / states, alpha * ones, kind, kappa)
    )
    return value[0], numpyro.deterministic("transition", value[1:])


def markov_chain(series: Series, weights: Array, transition: Array) -> Chain:
    """The Markov chain with `weights` as its initial distribution. It records `dwell_mean`."""
    leaving = (transition * (1 - np.eye(len(weights)))).sum(axis=1)
    _report_mean(series, 1 / leaving.clip(1e-12))
    return MarkovChain(transition, series.clock, initial=weights)


def semi_markov_chain(series: Series, weights: Array, transition: Array, lengths: Array) -> Chain:
    """The semi-Markov chain with (state, length) probabilities `lengths` for dwell times in rows.

    It samples `overrun`, the mean of their geometric tail, and records `dwell_mean`.
    """
    states, most = lengths.shape
    with about("steps"):
        overrun = numpyro.sample("overrun", LogNormal(np.log(most), 1.0))
    chain = CountedChain(lengths, overrun, transition, weights, series.clock)
    _report_mean(series, chain.mean_steps())
    return chain if states > 1 else MarkovChain(transition, series.clock)


def _report_mean(series: Series, steps: Array) -> None:
    with numpyro.plate("state", len(steps)), about("min"):
        numpyro.deterministic("dwell_mean", series.scales.interval * steps)
