"""Read measurements."""

from typing import Any

import numpy as np

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Series, SeriesScales
from movezoo.reading.rounding import resolution
from movezoo.reading.rows import arrange, load


def read_series(source: Any, **options: Any) -> Series:
    """Read measurements from files or a DataFrame."""
    table, record = load(source, options)
    if "time" not in table:
        table["time"] = table.groupby("id").cumcount()
        record["time_unit"] = "step"
    skip = {"id", "time", "burst", "row", "state", "true_state"}
    names = options.get("columns") or [c for c in table.select_dtypes("number") if c not in skip]
    names = names.split(",") if isinstance(names, str) else list(names)
    table, minutes = arrange(table, names, record)
    values = table[names].to_numpy(float)
    rounding = np.array([resolution(column) for column in values.T]) / 12**0.5
    clock = Clock.of_series(minutes, table["burst"].to_numpy())
    scales = SeriesScales.measure(clock, values, rounding)
    return Series(clock, values, scales, tuple(names), table, record)
