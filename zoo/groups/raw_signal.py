"""The range of the raw sensor signal in each window, carried from a feature table to the report."""

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.models.parts.data import Data
from movezoo.reading.names import RAW_ENDS, WINDOW_BURST

GROUP, _CHANNELS = "signal", 3


def ranges(windows: np.ndarray, channels: list[str]) -> pd.DataFrame:
    """Each window's range in the first three channels of (window, sample, channel) samples."""
    ends = dict(zip(RAW_ENDS, (windows.min(axis=1), windows.max(axis=1)), strict=True))
    first = list(enumerate(channels[:_CHANNELS]))
    return pd.DataFrame({end + name: x[:, k] for k, name in first for end, x in ends.items()})


def group(data: Data) -> xr.Dataset:
    """The group `signal`, which is empty unless the data are a table of features."""
    table, (low, high) = data.table, RAW_ENDS
    names = [name.removeprefix(low) for name in table if name.startswith(low)]
    names = [name for name in names if high + name in table and WINDOW_BURST in table]
    if not names:
        return xr.Dataset()

    def numbers(end: str) -> tuple:
        columns = table[[end + name for name in names]].apply(pd.to_numeric, errors="coerce")
        return ("observation", "channel"), columns.to_numpy(np.float32, na_value=np.nan)

    return xr.Dataset({"low": numbers(low), "high": numbers(high)}, {"channel": names})
