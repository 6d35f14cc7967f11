"""Chains that use as many of their states as the data need.

The weights are a finite Dirichlet, which tends to the Dirichlet process as the states grow many.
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
    """It opens each burst by the weights. `dwell_mean` is recorded."""
    leaving = (transition * (1 - np.eye(len(weights)))).sum(axis=1)
    _report_mean(series, 1 / leaving.clip(1e-12))
    return MarkovChain(transition, series.clock, initial=weights)


def semi_markov_chain(series: Series, weights: Array, transition: Array, lengths: Array) -> Chain:
    """With these (state, length) chances for a bout's rows. It samples their tail's `overrun`."""
    states, most = lengths.shape
    with about("steps"):
        overrun = numpyro.sample("overrun", LogNormal(np.log(most), 1.0))
    chain = CountedChain(lengths, overrun, transition, weights, series.clock)
    _report_mean(series, chain.mean_steps())
    return chain if states > 1 else MarkovChain(transition, series.clock)


def _report_mean(series: Series, steps: Array) -> None:
    with numpyro.plate("state", len(steps)), about("min"):
        numpyro.deterministic("dwell_mean", series.scales.interval * steps)
