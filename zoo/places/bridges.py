"""Brownian bridges between fixes, for a fit whose model does not say how an animal moves there.

Each state's diffusion and the location error are measured by leaving out one fix at a time, as in
Horne et al. (2007). A path's variance grows with the diffusion of its own states, so where a step
holds both rest and travel, the animal covers the ground while it travels.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from movezoo.inference.smoothing.tracks import Timeline

_WILD, _WIDER = 0.01, 25.0  # a few misses may have this many times the variance
_MOST = 20_000  # fixes left out


class Bridges(NamedTuple):
    diffusion: np.ndarray  # (state,) square metres a minute, on each axis
    error: float  # square metres on each axis

    @classmethod
    def measure(cls, xy: np.ndarray, step: np.ndarray, best: np.ndarray, states: int) -> Self:
        """From (fix, 2) metres, and the minutes and state, from 0, of the step to each fix."""
        time, squares = np.cumsum(step), np.square(np.diff(xy, axis=0, prepend=xy[:1])).sum(axis=1)
        rate = (squares / np.where(step > 0, 2 * step, np.inf))[step > 0]
        usual = np.median(rate[rate > 0]) if rate.any() else 1e-9
        own = [rate[best[step > 0] == k] for k in range(states)]
        guess = np.array([max(np.median(x), 1e-6 * usual) if x.size else usual for x in own])
        run = np.cumsum((step == 0) | (np.diff(best, prepend=-1) != 0) | np.roll(step == 0, 1))

        def left_out(lag: int) -> np.ndarray:
            """Fixes whose steps to `lag` fixes on either side are all in one run of a state."""
            at = np.arange(lag, len(xy) - lag)
            at = at[(run[at - lag + 1] == run[at + lag]) & (step[at] > 0)]
            return at[:: len(at) // _MOST + 1]

        # Error does not grow with the lag, which tells it from the slowest state's diffusion.
        near, far = left_out(1), left_out(2)
        at = np.r_[near, far[best[far] == guess.argmin()]]
        lag = 1 + (np.arange(len(at)) >= len(near))
        before, after = time[at] - time[at - lag], time[at + lag] - time[at]
        share = (before / (before + after))[:, None]
        miss = np.square(xy[at] - (1 - share) * xy[at - lag] - share * xy[at + lag]).sum(axis=1)
        of_motion, of_error = share[:, 0] * after, 2 * (1 - share + share**2)[:, 0]
        start = np.log(np.r_[guess, guess.min() * np.median(step[step > 0]) / 4])

        def loss(logs: np.ndarray) -> float:
            variance = np.exp(logs[best[at]]) * of_motion + np.exp(logs[-1]) * of_error
            z = miss / (2 * variance)
            mixed = np.logaddexp(np.log1p(-_WILD) - z, np.log(_WILD / _WIDER) - z / _WIDER)
            return (np.log(variance) - mixed).sum() + np.square(logs - start).sum() / 8

        found = np.exp(
            optimize.minimize(
                loss, start, method="L-BFGS-B", bounds=np.c_[start - 12, start + 12]
            ).x
        )
        return cls(found[:-1], float(found[-1]))

    def draw(
        self,
        xy: np.ndarray,
        observed: np.ndarray,
        timeline: Timeline,
        states: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """(node, 2) one path, from the rows' positions, whether each is a fix, and its state."""
        row, minutes, seen = timeline
        growth = self.diffusion[states[row]] * minutes
        walk = np.cumsum(np.sqrt(growth)[:, None] * rng.standard_normal((len(row), 2)), axis=0)
        fixes = np.flatnonzero(seen & observed[row])
        true = xy[row[fixes]] + self.error**0.5 * rng.standard_normal((len(fixes), 2))
        clock = np.cumsum(np.where(minutes > 0, growth, growth.max()))
        pins = (true - walk[fixes]).T
        return walk + np.column_stack([np.interp(clock, clock[fixes], axis) for axis in pins])
