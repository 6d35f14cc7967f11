"""Animals that rest and move in continuous time, and the ways in which collars record them.

It shares no code with movezoo. The true path has a point every minute.
"""

import numpy as np
import pandas as pd


def animal(rng, days, bouts=(600, 240), tau=(5, 15), speed=(0.3, 12), name="a"):
    """A table with a row a minute. Bouts are gamma, and `truth` is 1 at rest and 2 on the move."""
    minutes, order = round(days * 1440) + 1, np.arange(round(days * 8640 / sum(bouts)) + 20) % 2
    lengths = np.ceil(rng.gamma(4, np.array(bouts)[order] / 4)).astype(int)
    state = np.repeat(order, lengths)[rng.integers(2 * sum(bouts)) :][:minutes]
    keep = np.exp(-1 / np.array(tau))[state]
    kicks = rng.normal(size=(minutes, 2)) @ [1, 1j] * np.array(speed)[state] * np.sqrt(2 / np.pi)
    keep[1:] *= np.diff(state) == 0  # a bout starts with a new velocity
    kicks[1:] *= np.sqrt(1 - keep[1:] ** 2)
    for minute in range(1, minutes):
        kicks[minute] += keep[minute] * kicks[minute - 1]
    place = np.cumsum(kicks) + (500_000 + 4_000_000j)
    time = pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(np.arange(minutes), "min")
    table = {"id": name, "time": time, "x": place.real, "y": place.imag, "truth": state + 1}
    return pd.DataFrame(table)


def fixes(rng, path, at, error=5.0, success=(1.0, 1.0)):
    """Attempts at these minutes. A failure leaves its position empty, by each state's chance."""
    table = path.iloc[at].reset_index(drop=True)
    table[["x", "y"]] += rng.normal(size=(len(table), 2)) * np.reshape(error, (-1, 1))
    failed = rng.random(len(table)) > np.array(success)[table["truth"] - 1]
    table.loc[failed, ["x", "y"]] = np.nan
    return table


def every(rng, path, minutes, **more):
    return fixes(rng, path, np.arange(0, len(path), minutes), **more)


def spoilt(rng, table, share, metres):
    """With a share of the fixes moved so far, each in its own direction."""
    table, wild = table.copy(), np.flatnonzero(rng.random(len(table)) < share)
    angle = rng.uniform(0, 2 * np.pi, len(wild))
    table.loc[wild, ["x", "y"]] += metres * np.c_[np.cos(angle), np.sin(angle)]
    return table


def with_outages(rng, table, count, rows):
    """With `count` runs of about so many failures, wherever they may fall."""
    table = table.copy()
    for first in rng.integers(len(table), size=count):
        table.loc[first : first + rng.geometric(1 / rows), ["x", "y"]] = np.nan
    return table
