"""Simulated collars for the benchmark of `auto`. They share no code with the models."""

import numpy as np
import pandas as pd

INTERVAL, ERROR, WILD = 10.0, 5.0, 0.01  # minutes; metres on each axis; the share of wild fixes
# For each behaviour: mean speed in m/min, minutes over which velocity persists, mean bout minutes.
BEHAVIOURS = {
    "rest": (0.0, 5.0, 200.0),
    "browse": (3.0, 4.0, 150.0),
    "walk": (14.0, 15.0, 120.0),
    "run": (70.0, 40.0, 90.0),
}
REPERTOIRES = {1: ["walk"], 2: ["rest", "walk"], 3: ["rest", "browse", "run"], 4: [*BEHAVIOURS]}


def collars(states: int, seed: int, animals: int = 4, days: int = 8) -> pd.DataFrame:
    """Correlated random walks that rest most at night, with `truth`, the behaviour of each step."""
    rng, tables = np.random.default_rng(seed), []
    speed, memory, bout = np.transpose([BEHAVIOURS[name] for name in REPERTOIRES[states]])
    speed = speed * rng.uniform(0.75, 1.33, states)
    minutes, kept = np.arange(days * 1440), slice(None, None, int(INTERVAL))
    for animal in range(animals):
        state, velocity, path, now = 0, 0j, [], []
        for minute, (chance, kick) in enumerate(zip(*_noise(rng, len(minutes)), strict=True)):
            night = np.cos(2 * np.pi * minute / 1440)
            if states > 1 and chance < np.exp(night * (-1 if state == 0 else 0.7)) / bout[state]:
                odds = np.exp(night * (np.arange(states) == 0)) * (np.arange(states) != state)
                state = rng.choice(states, p=odds / odds.sum())
                velocity = speed[state] * np.exp(2j * np.pi * rng.random())
            decay = np.exp(-1 / memory[state])
            velocity = decay * velocity + 0.8 * speed[state] * np.sqrt(1 - decay**2) * kick
            path.append(velocity)
            now.append(state)
        place = np.cumsum(path)[kept]
        wild = (rng.random(len(place)) < WILD) * rng.lognormal(5.5, 0.7, len(place))
        place = place + np.hypot(ERROR, wild) * _noise(rng, len(place))[1]
        truth = np.roll(now, int(INTERVAL) // 2)[kept]
        time = pd.Timestamp("2025-05-01", tz="UTC") + pd.to_timedelta(minutes[kept], "min")
        columns = {"time": time, "x": 5e5 + place.real, "y": 4e6 + place.imag, "truth": truth + 1}
        tables.append(pd.DataFrame({"id": f"animal{animal + 1}"} | columns))
    return pd.concat(tables, ignore_index=True).round({"x": 2, "y": 2})


def _noise(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.random(count), rng.normal(size=(count, 2)) @ [1, 1j]
