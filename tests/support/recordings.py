"""Simulated accelerometer recordings."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-05-01 06:00", tz="UTC")
# Each behaviour's stride frequency in Hz, stride size and noise.
BEHAVIOURS = {"rest": (1.0, 0.0, 0.02), "walk": (2.0, 0.3, 0.08), "trot": (4.5, 0.3, 0.08)}


def recording(behaviours, seconds, rate=20, channels="xyz", seed=0):
    """`seconds` of each of `behaviours`. Walking and trotting differ only in their rhythm."""
    random, each = np.random.default_rng(seed), round(seconds * rate)
    hertz, size, noise = np.repeat([BEHAVIOURS[name] for name in behaviours], each, axis=0).T
    phase = np.cumsum(2 * np.pi * hertz / rate + random.normal(0, 0.05, len(hertz)))
    table = pd.DataFrame({"time": START + pd.to_timedelta(np.arange(len(hertz)) / rate, "s")})
    for index, name in enumerate(channels):
        stride = size * np.sin(phase + index) + noise * random.normal(size=len(hertz))
        table[name] = (stride + (index % 3 == 2)).round(4)
    return table.assign(behaviour=np.repeat(behaviours, each))
