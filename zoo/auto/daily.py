"""Whether decoded states follow the time of day."""

import numpy as np
import pandas as pd
from scipy import stats

from movezoo.auto.trials import Trial

_FEWEST_DAYS, _LEVEL = 5, 0.01
_LEAST_SWING = 0.1  # the amplitude of a state's share, as a part of the most that it could be
_LONGEST_STEP = 240.0  # minutes; longer steps cannot follow a cycle of half a day


def harmonics(trial: Trial) -> int:
    """How many daily harmonics the switching needs: 0, 1 or 2.

    Each date gives one estimate of a state's cycle, over all the animals, and Hotelling's test asks
    whether those agree. So neither long bouts nor a flock's common days can fake a cycle.
    """
    time, minutes = trial.tracks.table["time"], trial.tracks.clock.step
    if time.dtype.kind != "M" or trial.states == 1 or trial.tracks.scales.interval > _LONGEST_STEP:
        return 0
    days = (time - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() / 86400 - minutes / 2880
    day, weight = np.unique(days // 1, return_inverse=True)[1], minutes * (minutes < 720)
    share = weight @ trial.probabilities / max(weight.sum(), 1e-300)

    def found(harmonic: int, state: int) -> bool:
        wave = np.exp(2j * np.pi * harmonic * days)
        swings = weight * (trial.probabilities[:, state] - share[state]) * wave
        each = np.c_[np.bincount(day, swings.real), np.bincount(day, swings.imag)]
        each = each[np.bincount(day, weight) > 0]
        amplitude = 2 * abs(swings.sum()) / max(weight.sum(), 1e-300)
        if len(each) < _FEWEST_DAYS or amplitude <= _LEAST_SWING * min(
            share[state], 1 - share[state]
        ):
            return False
        count, mean = len(each), each.mean(axis=0)
        t_squared = count * mean @ np.linalg.pinv(np.cov(each.T)) @ mean
        chance = stats.f.sf(t_squared * (count - 2) / (2 * count - 2), 2, count - 2)
        return bool(chance < _LEVEL / trial.states)

    present = [any(found(harmonic, k) for k in range(trial.states)) for harmonic in (1, 2)]
    return 2 if present[1] else int(present[0])
