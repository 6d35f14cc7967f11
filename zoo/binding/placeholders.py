"""Placeholder data with no observations, to bind a model for simulation or for listing models."""

import numpy as np
import pandas as pd

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Data, Series, SeriesScales, Tracks, TrackScales

_START = pd.Timestamp("2025-01-01", tz="UTC")


def placeholder(kind: str | None, animals: int, steps: np.ndarray) -> Data:
    """Tracks or a series of zeros with typical scales. `steps` is the minutes between rows."""
    animal, number = np.divmod(np.arange(animals * (len(steps) + 1)), len(steps) + 1)
    interval = float(np.median(steps))
    minutes = number * interval + np.r_[0, np.cumsum(steps - interval)][number]
    table = pd.DataFrame(
        {
            "id": np.char.add("sim-", (animal + 1).astype(str)),
            "time": _START + pd.to_timedelta(np.round(minutes * 60e3), unit="ms"),
            "burst": animal,
            "row": 2 + np.arange(len(animal)),
        }
    )
    if kind in ("tracks", None):
        scales = TrackScales(interval, 50.0, 0.0)
        return Tracks(Clock.of_fixes(minutes, animal), np.zeros((len(minutes), 2)), scales, table)
    unit = SeriesScales(interval, np.zeros(1), np.ones(1), np.zeros(1))
    clock = Clock.of_series(minutes, animal)
    return Series(clock, np.zeros((len(minutes), 1)), unit, ("value",), table)
