"""Standard summaries of accelerometer windows: ODBA, pitch, means and variances."""

import numpy as np
import pandas as pd


def summarise(windows: np.ndarray, channels: list[str]) -> pd.DataFrame:
    """Summarise (windows, samples, channels), whose first channels are surge, sway and heave.

    The result has a row for each window. A window's mean is taken as gravity, and the remainder as
    the animal's own acceleration. `odba` (overall dynamic body acceleration) comes first, so that a
    fit numbers its states from the least active.
    """
    windows = windows.astype(float)
    mean = windows.mean(axis=1)
    moving = windows - mean[:, None]
    columns = {"odba": abs(moving[..., :3]).mean(axis=1).sum(axis=1)}
    if len(channels) >= 3:
        columns["pitch"] = np.degrees(np.arctan2(mean[:, 0], np.hypot(mean[:, 1], mean[:, 2])))
    for name, values in (("mean", mean), ("variance", (moving**2).mean(axis=1))):
        columns |= {f"{name}_{each}": one for each, one in zip(channels, values.T, strict=True)}
    return pd.DataFrame(columns, dtype="float32")
