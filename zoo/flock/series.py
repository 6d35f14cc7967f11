"""Read the order parameter as a model's input, from a group's tracks or from a table of phi."""

from typing import Any

import numpy as np

from movezoo.flock.order_parameter import order_table
from movezoo.flock.outings import as_tracks, unit_of
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Order, Series, SeriesScales, Tracks
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.files.sources import read_each
from movezoo.reading.limits import check_limit
from movezoo.reading.options import Account
from movezoo.reading.positions.position_columns import has_positions
from movezoo.reading.series import only_rows, read_series


def read_order(source: Any, **reading: Any) -> Order:
    """A series of phi with a row for every window of each burst, and `order` in its record."""
    window = reading.pop("window", None)
    if isinstance(source, Series):
        return source if "order" in source.record else _completed(source, window)
    if not isinstance(source, Tracks) and (defaults := _table_options(source, reading)):
        # `decode` passes this on from its fit, but it applies only to tracks.
        reading.pop("keep", None)
        if "group" in reading:
            reading.setdefault("id", reading.pop("group"))
        return _completed(read_series(source, **defaults | reading), window)

    reading.pop("columns", None)
    least = reading.pop("min_animals", None)
    tracks = as_tracks(source, {} if isinstance(source, Tracks) else reading)
    table = order_table(tracks, window, least)
    record, table.attrs = table.attrs["record"], {}
    if table["phi"].nunique() < 2:
        raise InputError("phi never changes, so it has no states. Give more data.")
    series = read_series(
        table.assign(id=table.get("group", "group")),
        columns="phi",
        burst="burst" if "burst" in table else None,
        time_unit=unit_of(tracks),
        max_gap=reading.get("max_gap", record["options"].get("max_gap")),
    )
    series.record.update({key: record[key] for key in ("inputs", "notes", "warnings")})
    series.record.update(options=record["options"], tracks=record)
    return _completed(series, None, record["window"])


def _table_options(source: Any, reading: dict[str, Any]) -> dict[str, Any]:
    """The options for reading `source` as a table of phi, or {} if it holds tracks."""
    wanted = reading.get("columns", "phi")

    def look(sheet: Sheet) -> dict[str, Any]:
        placed = "x" in reading or has_positions(sheet)
        try:
            columns = sheet.named("columns", wanted)
        except InputError:
            if placed:
                return {}
            mend = "Name the one with --columns, or the other with --x and --y."
            raise sheet.lacks("order parameter phi and no coordinates", mend) from None
        if placed and sheet.best("id"):
            return {}
        labels = {"id": "group", "burst": "burst"} if not sheet.best("id") else {}
        return {"columns": columns} | {o: name for o, name in labels.items() if name in sheet.cells}

    return read_each(source, Account(reading | {"columns": wanted}), look)[0]


def _completed(series: Series, asked: float | None, window: float | None = None) -> Order:
    """Check the values, and put back the missing windows within bursts as NaN."""
    if len(series.columns) != 1:
        raise InputError("The order parameter is one column. Name it with --columns.")
    series = only_rows(series, ~np.isnan(series.values[:, 0]), "missing_value")
    (step, opens), table, phi = series.clock, series.table, series.values[:, 0]
    if phi.min() < 0:
        raise InputError(
            f"Row {table['row'].iloc[phi.argmin()]} has {series.columns[0]} = {phi.min():g}, but "
            "a speed is never negative. Leave a missing window empty."
        )
    window = window or float(np.quantile(step, 0.25, method="lower"))
    if asked is not None and not 0.9 * window <= asked <= 1.1 * window:
        raise InputError(
            f"The table's windows are {window:.4g} minutes, not {asked:.4g}. Make it again from "
            f"the tracks with --window {asked:.4g}."
        )
    spans = np.where(opens, 1, (step / window).round().clip(1)).astype(int)
    check_limit("rows", spans.sum(), "The series with its missing windows")
    source = np.repeat(np.arange(len(step)), spans)
    # How many windows each row lies before the observed one.
    early = np.cumsum(spans)[source] - 1 - np.arange(len(source))
    full, values = table.iloc[source].reset_index(drop=True), np.where(early, np.nan, phi[source])
    if early.any():
        since = table["time"].diff().iloc[source].reset_index(drop=True)
        back = since * early / spans[source]
        full["time"] = full["time"].where(early == 0, full["time"] - back)
    full = full.assign(row=full["row"].mask(early > 0, 0), **{series.columns[0]: values})

    clock = Clock(np.where(opens, window, step / spans)[source], opens[source])
    counts = {"missing": int((early > 0).sum()), "zeros": int((phi == 0).sum())}
    record: dict[str, Any] = series.record | {"order": counts}
    record["options"] = record["options"] | {"window": window}
    return Series(clock, values[:, None], scales_of(clock, phi), series.columns, full, record)


def scales_of(clock: Clock, phi: np.ndarray) -> SeriesScales:
    """The scales of the observed phi. A zero is censored at the least positive value."""
    return SeriesScales.measure(clock, phi[:, None], phi[phi > 0].min(keepdims=True))
