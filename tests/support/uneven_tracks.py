"""An animal that rests and travels, made minute by minute and with none of movezoo's code."""

import numpy as np
import pandas as pd


def rest_and_travel(minutes, rng, bouts=(600, 300), fix_chance=(1.0, 1.0)):
    """Attempts at a fix after steps of these whole minutes. Those that fail are empty rows.

    It travels at about 40 m/min with a heading that wanders, and fixes have 10 m of error.
    `attrs["moving"]` is the true share of the time.
    """
    times = np.r_[0, np.cumsum(minutes)]
    count = times[-1] + 1
    lengths = np.ceil(rng.gamma(3, np.divide(bouts, 3), (count // min(bouts) + 10, 2))).ravel()
    moving = np.repeat(np.arange(len(lengths)) % 2, lengths.astype(int))[:count]
    heading = np.cumsum(rng.normal(0, 0.12, count))
    place = np.cumsum(moving * rng.gamma(2, 20, count) * np.exp(1j * heading))[times]
    place += rng.normal(0, 10, (len(times), 2)) @ [1, 1j] + (5e5 + 4e6j)
    place[rng.random(len(times)) > np.take(fix_chance, moving[times])] = complex(np.nan, np.nan)
    time = pd.Timestamp("2024-05-01") + pd.to_timedelta(times, "min")
    table = pd.DataFrame({"time": time, "x": place.real, "y": place.imag})
    table.attrs["moving"] = float(moving.mean())
    return table
