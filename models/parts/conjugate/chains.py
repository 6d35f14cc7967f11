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
from movezoo.models.parts.conjugate.dirichlet_process import Hierarchy, Kind
from movezoo.models.parts.conjugate.presets import Preset, for_states
from movezoo.models.parts.data import Series
from movezoo.models.parts.declare import about


def open_markov(
    series: Series, states: int, preset: Preset, sticky: bool = False, stateful: bool = False
) -> Chain:
    """A Markov chain. If `sticky`, its prior favours staying."""
    stickiness = for_states("stickiness", preset.stickiness, states, stateful) if sticky else 0.0
    weights, transition = _switches(states, preset, "stays", stateful, stickiness)
    leaving = (transition * (1 - np.eye(states))).sum(axis=1)
    _report_mean(series, 1 / leaving.clip(1e-12))
    return MarkovChain(transition, series.clock, initial=weights)


def open_bouts(
    series: Series, lengths: Array, preset: Preset, kind: Kind = "drops", stateful: bool = False
) -> Chain:
    """A semi-Markov chain with these (state, length) chances, in which no state follows itself."""
    states, most = lengths.shape
    weights, transition = _switches(states, preset, kind, stateful)
    with about("steps"):
        overrun = numpyro.sample("overrun", LogNormal(np.log(most), 1.0))
    chain = CountedChain(lengths, overrun, transition, weights, series.clock)
    _report_mean(series, chain.mean_steps())
    return chain if states > 1 else MarkovChain(transition, series.clock)


def _switches(
    states: int, preset: Preset, kind: Kind, stateful: bool, stickiness: Array | float = 0.0
) -> tuple[Array, Array]:
    shared = numpyro.sample("weight_concentration", preset.weight_concentration)
    own = for_states("transition_concentration", preset.transition_concentration, states, stateful)
    prior = Hierarchy(shared, jnp.ones(states) / states, own, kind, stickiness)
    value = numpyro.sample("switches", prior)
    return value[0], numpyro.deterministic("transition", value[1:])


def _report_mean(series: Series, steps: Array) -> None:
    with numpyro.plate("state", len(steps)), about("min"):
        numpyro.deterministic("dwell_mean", series.scales.interval * steps)
