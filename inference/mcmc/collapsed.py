"""A collapsed Metropolis-Hastings update of slowly mixing parameters, with states summed out.

If the complete data hold c times as much information about a direction as the observed data do,
alternating between states and parameters gives one effective draw in 2c - 1. For the dwell times of
short bouts, c can be 50. The update is valid only if a fresh, exact sequence is drawn straight
after it.
"""

from typing import NamedTuple

import numpy as np

from movezoo.inference.pointwise import log_posterior
from movezoo.inference.target import Target

SLOW = 2.0
"""The information ratio c above which the update is worth its two passes of the filter."""
_FREEDOM = 5


class SlowDirections(NamedTuple):
    """The directions that mix slowly, scaled to the posterior's standard deviation."""

    centre: np.ndarray  # (free,)
    axes: np.ndarray  # (free, slow)
    measure: np.ndarray  # (slow, free) maps an offset from the centre to coordinates on the axes


def collapsed(
    target: Target, point: np.ndarray, slow: SlowDirections, turn: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """One Metropolis-Hastings update. Returns the next point and the acceptance probability.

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
