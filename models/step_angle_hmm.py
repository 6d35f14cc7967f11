"""The field's standard model, after Morales et al. (2004) and Langrock et al. (2012).

    step ~ Gamma with mean step_mean[k] and standard deviation step_sd[k]     in state k
    angle ~ VonMises(angle_mean[k], angle_concentration[k])
    bout length ~ Geometric with mean dwell_mean[k]
    next state ~ Categorical(transition[k])

These hold for a step of the usual duration. `for_durations` rescales them for the others.
"""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal, Uniform

from movezoo.models.parts.chains.bouts import DwellPriors
from movezoo.models.parts.data import RegularTracks
from movezoo.models.parts.emissions.step_lengths import step_length
from movezoo.models.parts.emissions.step_timing import for_durations, timed_bouts
from movezoo.models.parts.emissions.steps import timed_steps
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.emissions.turns import turning_angle
from movezoo.models.parts.unobserved import missed_fixes


def step_angle_hmm(
    tracks: RegularTracks,
    states: int = 2,
    steps: str = "gamma",
    angles: str = "von_mises",
    dwell: str = "markov",
    shared_dwell: bool = False,
    shortest_bout: float = 0.0,
    fill_gaps: str = "missed",
) -> None:
    """Step lengths and turning angles for the time each took, with Markov or semi-Markov states."""
    interval, distance, _ = tracks.scales  # the median step, in minutes and in metres
    # The options decide which sites a family has, so parts sample them from these priors.
    step_mean = step_sd = LogNormal(jnp.log(distance), 2.0)
    angle_mean, angle_concentration = Uniform(-jnp.pi, jnp.pi), LogNormal(0.0, 2.0)
    dwell_mean = LogNormal(jnp.log(20 * interval + shortest_bout), 2.0)
    dwell_time = DwellPriors(dwell_mean, shape=LogNormal(0.0, 1.5))

    (step, angle, *_), _ = timed_steps(tracks)
    lengths = step_length(tracks, states, steps, step_mean, step_sd)
    turns = turning_angle(states, angles, angle_mean, angle_concentration)
    lengths, turns = for_durations(tracks, states, lengths, turns)
    chain = timed_bouts(tracks, states, dwell_time, dwell, shared_dwell, shortest_bout)
    z = numpyro.sample("states", chain)
    numpyro.sample("step", Switching(z, lengths, tracks.clock), obs=step)
    numpyro.sample("angle", Switching(z, turns, tracks.clock), obs=angle)
    missed_fixes(tracks, states, z)
