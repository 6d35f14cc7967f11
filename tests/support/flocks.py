"""Flocks whose leader is known, simulated in continuous time with no code of movezoo's."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-01", tz="UTC")


def flock(
    seed,
    animals=6,
    minutes=5000,
    *,
    leader=None,
    delay=8.0,
    phases=None,
    intervals=5.0,
    on_the_clock=False,
    error=5.0,
    dropped=0.02,
    rest=100.0,
    move=60.0,
):
    """A collar export. `attrs["starters"]` says which animal started each departure.

    The flock rests and walks in turn, for gamma times with means `rest` and `move`. The animal
    `leader` starts 70% of the departures, and the others share the rest equally. Each follower
    takes the starter's winding route after an exponential wait of mean `delay` minutes.
    `on_the_clock` puts every departure on a multiple of 5 minutes, as a daily release would.
    """
    rng = np.random.default_rng(seed)
    intervals = np.broadcast_to(intervals, animals)
    phases = rng.uniform(0, 5, animals) if phases is None else phases
    times = [np.arange(phase, minutes, step) for phase, step in zip(phases, intervals, strict=True)]
    places = [np.full(len(t), 30 * complex(*rng.normal(size=2))) for t in times]
    odds = np.full(animals, 1 / animals if leader is None else 0.3 / (animals - 1))
    if leader is not None:
        odds[leader] = 0.7

    now, starters = rng.gamma(4, rest / 4), []
    while now < minutes - 30:
        now = 5 * np.ceil(now / 5) if on_the_clock else now
        length = int(rng.gamma(6, move / 6)) + 1
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.2, length))
        route = np.r_[0, np.cumsum(rng.lognormal(2.7, 0.25) * np.exp(1j * heading))]
        starters.append(rng.choice(animals, p=odds))
        waits = rng.exponential(delay, animals) * (np.arange(animals) != starters[-1])
        for time, place, wait in zip(times, places, waits, strict=True):
            place += np.interp(time - now - wait, np.arange(length + 1), route)
        now += length + rng.gamma(4, rest / 4)

    tables = []
    errors = np.broadcast_to(error, animals)
    for index, (time, place) in enumerate(zip(times, places, strict=True)):
        x, y = rng.normal([place.real + 5e5, place.imag + 4e6], errors[index])
        when = START + pd.to_timedelta((60 * time).round(), "s")
        table = pd.DataFrame({"id": f"ewe{index:02}", "time": when, "x": x, "y": y})
        tables.append(table[rng.random(len(table)) >= dropped])
    table = pd.concat(tables, ignore_index=True)
    table.attrs["starters"] = starters
    return table


def chapter_six(seed, windows):
    """Phi every 5 minutes, with rests of shape 2 and mean 9 h, and moves of shape 15 and mean 4 h.

    The thesis prints no lognormal parameters: these give medians of 1 and 10 m/min.
    """
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.gamma([2, 15], [540 / 2, 240 / 15], (windows, 2))) - 5000
    state = np.searchsorted(ends, 5 * np.arange(windows) + 2.5) % 2
    phi = rng.lognormal(np.array([0.0, 2.3])[state], np.array([0.8, 0.5])[state])
    time = START + pd.to_timedelta(5 * np.arange(1, windows + 1), "min")
    return pd.DataFrame({"time": time, "phi": phi, "state": state + 1})
