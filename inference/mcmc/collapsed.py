"""A move on the parameters with the states summed out, along the directions that need one.

If a sequence of states tells c times as much about a direction as the data alone do, drawing the
two in turn gives one effective draw in 2c - 1. For the dwell times of short bouts, c can be 50.
The move is valid only if a fresh, exact sequence is drawn straight after it.
"""

from typing import NamedTuple

import numpy as np

from movezoo.inference.pointwise import log_posterior
from movezoo.inference.target import Target

SLOW = 2.0
"""The c from which the move repays its two passes of the filter."""
_FREEDOM = 5


class SlowDirections(NamedTuple):
    """The slow directions, scaled to the posterior's standard deviation."""

    centre: np.ndarray  # (free,)
    axes: np.ndarray  # (free, slow)
    measure: np.ndarray  # (slow, free) a point's place along the axes


def collapsed(
    target: Target, point: np.ndarray, slow: SlowDirections, turn: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """One Metropolis-Hastings move, and its chance of acceptance.

    The proposal is reversible for Student's t about the centre. With a `turn` of 1 it is an
    independent draw, and towards 0 a short step.
    """

    def squared_scale(place: np.ndarray) -> float:
        return _FREEDOM + place @ place

    old = slow.measure @ (point - slow.centre)
    freedom = _FREEDOM + len(old)
    noise = rng.normal(size=len(old)) * np.sqrt(squared_scale(old) / rng.chisquare(freedom))
    new = np.sqrt(1 - turn**2) * old + turn * noise
    proposal = point + slow.axes @ (new - old)
    gain = np.subtract(*log_posterior(target, np.array([proposal, point])))
    gain += freedom / 2 * np.log(squared_scale(new) / squared_scale(old))
    chance = float(np.exp(min(0.0, gain))) if np.isfinite(gain) else 0.0
    return proposal if rng.uniform() < chance else point, chance
