"""Integrated step selection (Avgar et al. 2016) in each hidden state (Klappstein et al. 2023).

    p(next fix) = movement(step, angle) * exp(selection[k] . habitat(next fix)) / integral
    step ~ Gamma with mean step_mean[k] and standard deviation step_sd[k]     in state k
    angle ~ VonMises(angle_mean[k], angle_concentration[k])

The steps and angles are those that the animal would take on uniform habitat.
"""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal, Normal, Uniform

from movezoo.models.parts.chains.bouts import DwellPriors
from movezoo.models.parts.data import RegularTracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.step_lengths import step_length
from movezoo.models.parts.emissions.step_timing import for_durations, timed_bouts
from movezoo.models.parts.emissions.steps import timed_steps
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.emissions.turns import turning_angle
from movezoo.models.parts.places.availability import available
from movezoo.models.parts.places.selection import USED, Selected


def step_selection(
    tracks: RegularTracks,
    states: int = 2,
    selection: str = "",
    points: int = 48,
    dwell: str = "markov",
    shortest_bout: float = 0.0,
) -> None:
    """Steps and angles that favour some habitat, with movement and selection for each state."""
    interval, distance, _ = tracks.scales  # the median step, in minutes and in metres
    size, dwell_mean = LogNormal(jnp.log(distance), 2.0), jnp.log(20 * interval + shortest_bout)
    dwell_time = DwellPriors(LogNormal(dwell_mean, 2.0), shape=LogNormal(0.0, 1.5))

    (step, angle, *_), _ = timed_steps(tracks)
    lengths = step_length(tracks, states, "gamma", size, size)
    turns = turning_angle(states, "von_mises", Uniform(-jnp.pi, jnp.pi), LogNormal(0.0, 2.0))
    lengths, turns = for_durations(tracks, states, lengths, turns)
    z = numpyro.sample(
        "states", timed_bouts(tracks, states, dwell_time, dwell, False, shortest_bout)
    )
    numpyro.sample("step", Switching(z, lengths, tracks.clock), obs=step)
    numpyro.sample("angle", Switching(z, turns, tracks.clock), obs=angle)

    if habitat := available(tracks, selection, points):
        terms, spread = habitat.labels, habitat.constants
        with numpyro.plate("state", states), about("log per unit", terms=terms, example=(0, 0)):
            beta = numpyro.sample("selection", Normal(0.0, 2.5 / spread).to_event(1))
        for name, unit, change in (("", "per unit", 1.0), ("_sd", "per sd", spread)):
            with numpyro.plate("state", states, dim=-2), about(unit, terms=terms):
                numpyro.deterministic(f"relative_selection{name}", jnp.exp(beta * change))
        chosen = Selected.of(habitat.rows, lengths, turns, beta)
        numpyro.sample(USED, Switching(z, chosen, tracks.clock), obs=habitat.rows.used)
