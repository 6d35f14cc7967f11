"""The memoryless baseline, after Michelot and Blackwell (2019).

It has the equations and priors of `hsmm_iou.py`, with exponential bout lengths.
"""

import numpyro

from movezoo.models.parts.chains.bouts import bouts
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.emissions.movement import movement
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.unobserved import missed_fixes


def cthmm(
    tracks: Tracks,
    states: int = 2,
    velocity: str = "auto",
    errors: str = "auto",
    error_by: str = "argos",
    mean_velocity: bool = False,
    fill_gaps: str = "auto",
) -> None:
    """Integrated Ornstein-Uhlenbeck movement whose states switch as a Markov chain."""
    emission = movement(tracks, states, velocity, errors, error_by, mean_velocity)
    z = numpyro.sample("states", bouts(tracks, states, dwell="markov"))
    numpyro.sample("position", Switching(z, emission, tracks.clock), obs=tracks.xy)
    missed_fixes(tracks, states, z)
