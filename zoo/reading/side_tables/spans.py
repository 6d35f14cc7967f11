"""Label the data's rows from a table of time spans whose states are known."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.columns import sources_of
from movezoo.models.parts.data import Data
from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import filled_down, labels
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.files.sources import read_each
from movezoo.reading.options import Account, some
from movezoo.reading.trimming import bounds


def with_spans(data: Data, source: Any) -> tuple[Data, str]:
    """The data with a new column for the state of each row's span, and that column's name."""
    name = "a table of spans" if isinstance(source, pd.DataFrame) else Path(source).name
    kept = data.record["options"].keys() & {"timezone", "date_format", "encoding"}
    account = Account({option: data.record["options"][option] for option in kept})
    spans = pd.concat(read_each(source, account, partial(_read, data, account)))
    spans = spans.sort_values(["start", "end"], kind="stable", ignore_index=True)
    owner, idle = _owners(data.table, spans)
    if len(idle) == len(spans):
        ids, span = some(data.table["id"].unique()), data.table["time"].agg(["min", "max"])
        raise InputError(
            f"No span of {name} holds a row of the data, whose ids are {ids} and whose times run "
            f"from {span['min']} to {span['max']}. Check its ids, dates and time zone."
        )
    if idle:
        account.warnings.append(
            f"{len(idle):,} of {len(spans):,} spans hold no row of the data, such as "
            f"{spans['row'][idle[0]]}. Check their ids, dates and time zone."
        )
    columns = {
        title: pd.Categorical(spans[column]).take(owner, allow_fill=True)
        for title, column in {name: "state", sources_of(name): "cell"}.items()
    }
    record = {key: data.record[key] + account.record()[key] for key in ("inputs", "warnings")}
    return replace(data, table=data.table.assign(**columns), record=data.record | record), name


def _read(data: Data, account: Account, sheet: Sheet) -> pd.DataFrame:
    """The `id`, `start`, `end` and `state` of each labelled span, and its place in the sheet."""
    sheet.cells, ids = sheet.filled(), data.table["id"].unique()
    found = {role: sheet.best(role) for role in ("id", "start", "end", "state")}
    if not all(columns or (role == "id" and len(ids) == 1) for role, columns in found.items()):
        raise sheet.lacks("spans", "It needs columns id, start, end and state, filled in.")
    for column in found["id"]:
        sheet.cells[column] = filled_down(sheet.cells[column])
    sheet.cells = sheet.cells[sheet.cells[found["state"][0]].notna()]
    cells = {role: sheet.cells[columns[0]] for role, columns in found.items() if columns}
    for each in cells.values():
        sheet.refuse(each.astype("str").fillna(""), each.isna(), "is empty. Fill it in.")
    dated = data.table["time"].dtype.kind == "M"
    table = pd.DataFrame(
        {e: bounds(sheet, found[e][0], account, dated, e == "end") for e in ("start", "end")}
    )
    sheet.refuse(cells["end"], table["end"] < table["start"], "is before the span's start.")
    row = f"{sheet.name}, row " + table.index.astype("str")
    return table.assign(
        id=labels(cells["id"]) if "id" in cells else ids[0],
        state=labels(cells["state"]),
        row=row,
        cell=row + f", column {found['state'][0]!r}",
    )


def _owners(table: pd.DataFrame, spans: pd.DataFrame) -> tuple[np.ndarray, list[int]]:
    """The index of each row's span, or -1, and the indices of the spans that hold no row.

    `spans` must be sorted by start.
    """
    time = table["time"].dt.tz_localize(None) if table["time"].dtype.kind == "M" else table["time"]
    time, start, end = time.to_numpy(), spans["start"].to_numpy(), spans["end"].to_numpy()
    state = pd.factorize(spans["state"].str.casefold())[0]
    owner, used, animals = np.full(len(time), -1), set(), table.groupby("id").indices
    for animal, own in spans.groupby("id").indices.items():
        rows = animals.get(animal, np.zeros(0, int))
        rows = rows[np.argsort(time[rows], kind="stable")]
        firsts = np.searchsorted(time[rows], start[own])
        lasts = np.searchsorted(time[rows], end[own], "right")
        for span, first, last in zip(own, firsts, lasts, strict=True):
            held = rows[first:last]
            # Where one span ends as the next starts, the step to that fix lies in the earlier.
            earlier = owner[held][owner[held] >= 0]
            clashes = earlier[(state[earlier] != state[span]) & (end[earlier] > start[span])]
            if clashes.size:
                raise InputError(
                    f"{spans['row'][span]} overlaps {spans['row'][clashes[0]]}, which has another "
                    "state. Mend their times."
                )
            owner[held[owner[held] < 0]] = span
        used.update(own[lasts > firsts])
    return owner, [span for span in spans.index if span not in used]
