"""The field's standard model, after Morales et al. (2004) and Langrock et al. (2012)."""

import numpyro

from movezoo.models.parts.data import RegularTracks
from movezoo.models.parts.emissions.step_lengths import step_lengths
from movezoo.models.parts.emissions.step_timing import for_durations, timed_bouts
from movezoo.models.parts.emissions.steps import timed_steps
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.emissions.turns import turning_angles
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
    (step, angle, *_), _ = timed_steps(tracks)
    lengths, turns = step_lengths(tracks, states, steps), turning_angles(states, angles)
    lengths, turns = for_durations(tracks, states, lengths, turns)
    z = numpyro.sample("states", timed_bouts(tracks, states, dwell, shared_dwell, shortest_bout))
    numpyro.sample("step", Switching(z, lengths, tracks.clock), obs=step)
    numpyro.sample("angle", Switching(z, turns, tracks.clock), obs=angle)
    missed_fixes(tracks, states, z)
