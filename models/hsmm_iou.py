"""Chapter 5 of Campioni (2024), with a dwell distribution for each state.

dv = -v / tau[k] dt + sigma[k] / tau[k] dW      velocity on each axis, in state k
dx = v dt                                       position
fix ~ Normal(x, error)
bout length ~ Gamma with mean dwell_mean[k] and shape dwell_shape[k]
next state ~ Categorical(transition[k])
"""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal

from movezoo.models.parts.chains.bouts import DwellPriors, dwell_chain
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.movement import integrated_ou
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.unobserved import missed_fixes


def hsmm_iou(
    tracks: Tracks,
    states: int = 2,
    velocity: str = "auto",
    dwell: str = "gamma",
    shared_dwell: bool = False,
    shortest_bout: float = 0.0,
    errors: str = "auto",
    error_by: str = "argos",
    mean_velocity: bool = False,
    fill_gaps: str = "auto",
) -> None:
    """Integrated Ornstein-Uhlenbeck movement whose states switch as a semi-Markov chain."""
    interval, distance, _ = tracks.scales  # the median step, in minutes and in metres
    with numpyro.plate("state", states):
        with about("min", example=(8.0, 20.0)):
            tau = numpyro.sample("tau", LogNormal(jnp.log(2 * interval), 2.0))
        with about("m/sqrt(min)", example=(4.0, 100.0)):
            sigma = numpyro.sample("sigma", LogNormal(jnp.log(distance / interval**0.5), 3.0))
    # The options decide how many sites the error and the dwell time have, so parts sample those.
    error = LogNormal(jnp.log(distance / 5), 3.0)
    dwell_mean = LogNormal(jnp.log(20 * interval + shortest_bout), 2.0)
    dwell_time = DwellPriors(dwell_mean, shape=LogNormal(0.0, 1.5))

    path = integrated_ou(tracks, tau, sigma, error, velocity, errors, error_by, mean_velocity)
    chain = dwell_chain(tracks, states, dwell_time, dwell, shared_dwell, shortest_bout)
    z = numpyro.sample("states", chain)
    numpyro.sample("position", Switching(z, path, tracks.clock), obs=tracks.xy)
    missed_fixes(tracks, states, z)
