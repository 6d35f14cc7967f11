"""Combine sheets into `Rows`, each row with an id, a time, and coordinates or values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from movezoo.models.parts.errors import InputError
from movezoo.reading.animals.ids import NO_ID, find_id, ids_in, reconsider, rival_columns
from movezoo.reading.animals.namesakes import join_spellings, part_files
from movezoo.reading.animals.plausibility import some_fixes
from movezoo.reading.files.numbers import labels, mostly_numbers, natural
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.files.sources import read_each
from movezoo.reading.limits import check_limit
from movezoo.reading.names import WINDOW_BURST, spare
from movezoo.reading.options import Account, Source, some
from movezoo.reading.rows import RESERVED, Content, Rows
from movezoo.reading.times.clock_jumps import mend_clock_jumps
from movezoo.reading.times.parsing import Times, count_steps, read_times
from movezoo.reading.times.time_columns import refuse_sparse_times, time_columns
from movezoo.reading.times.zones import is_movebank, zone_column
from movezoo.reading.trimming import excluded


def gather(source: Source, account: Account, content: Callable[[Sheet], Content]) -> Rows:
    """The usable rows of every sheet in `source`, in the order in which they were written."""
    count, animals, doubted = 0, {}, "id" not in account.options

    def parse(sheet: Sheet) -> tuple[str, Rows]:
        nonlocal count
        rows = parse_sheet(sheet, account, content, doubted)
        animals[sheet.name] = sheet.animal
        check_limit("rows", count := count + len(sheet.cells), "The input")
        return sheet.name, rows

    names, parts = zip(*read_each(source, account, parse), strict=True)
    rows = parts[0]
    for name, part in zip(names, parts, strict=True):
        timing = [(each.unit, bool(each.columns["time"])) for each in (rows, part)]
        if timing[0] != timing[1] or (part.values, part.kind) != (rows.values, rows.kind):
            what = "times" if timing[0] != timing[1] else "coordinates or values"
            raise InputError(
                f"{names[0]} and {name} hold different kinds of {what}. Read them separately."
            )
        if part.columns != rows.columns:
            account.notes.append(f"The columns of {name} differ from those of {names[0]}.")
        if len(parts) > 1:
            part.table.insert(part.table.columns.get_loc("row") + 1, "file", name)
    if len(parts) > 1:
        rows.table = pd.concat([part.table for part in parts])
    rows.table = rows.table.reset_index(drop=True)
    rows.faulty = pd.concat([part.faulty for part in parts], ignore_index=True)
    pa.default_memory_pool().release_unused()
    if account.options.keys() & {"burst", "group"}:
        rows.table["burst"] = _ranks(rows.table["burst"])
    rows.animal = rows.minutes = np.zeros(len(rows.table))
    rows.drop(np.False_, "")
    mend_clock_jumps(rows)
    if doubted and rows.columns["id"]:
        if len(parts) > 1:
            part_files(rows, animals)
        join_spellings(rows)
    return rows


def _ranks(label: pd.Series) -> np.ndarray:
    """Number the labels so that "drive 2" comes before "drive 10"."""
    codes, values = pd.factorize(label)
    padded = values.str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    return np.lexsort((values, padded)).argsort()[codes]


def parse_sheet(
    sheet: Sheet, account: Account, content: Callable[[Sheet], Content], check_id: bool = False
) -> Rows:
    """The usable rows of one sheet, in the order in which they were written."""
    options, first_note = account.options, len(account.notes)
    sheet.require_rows()
    timed_by = time_columns(sheet, options.get("time"))
    sheet.used.update(timed_by)
    sheet.timed = bool(timed_by)
    id_columns = find_id(sheet, account)
    labelled: dict[str, Any] = {
        o: sheet.named(o, options[o]) for o in ("group", "burst") if o in options
    }
    burst = list(dict.fromkeys(column for columns in labelled.values() for column in columns))
    zone = zone_column(sheet) if timed_by else None
    unread = {*id_columns, *timed_by, *burst, *filter(None, [zone])}
    sheet.used |= unread
    # With no times, an empty row among the others is a missing observation and keeps its place.
    padding = sheet.blank if timed_by else np.minimum.accumulate(sheet.blank[::-1])[::-1]
    cells = sheet.cells = sheet.cells[~padding] if padding.any() else sheet.cells
    found = content(sheet)
    sheet.forget(sheet.used - unread)

    if timed_by and "time" not in options:
        refuse_sparse_times(sheet, timed_by, found.observed)
    doubts = len(account.warnings)
    ids, times = _ids_and_times(sheet, id_columns, timed_by, found, account)
    if check_id and (better := _better_id(sheet, id_columns, times, found, burst)) != id_columns:
        # Those warnings came from reading the times with the wrong ids.
        del account.warnings[doubts:]
        id_columns = better
        ids, times = _ids_and_times(sheet, id_columns, timed_by, found, account)
    if not id_columns and "id" not in options:
        account.notes.insert(first_note, NO_ID)
    sole_id = id_columns if len(id_columns) == 1 else []
    sheet.forget({*sole_id, *times.columns} - {*burst})

    table = pd.DataFrame({"id": ids, "time": times.values, **found.values}, copy=False)
    table["burst"] = _joined_labels(cells[burst].astype("str").fillna(""), burst) if burst else 0
    table["row"] = cells.index
    if "group" in labelled:
        table["group"] = _joined_labels(cells, labelled["group"])
    taken = {*table, *found.details, *RESERVED, *found.reserved}
    others = {
        spare(f"{name}_original" if name in taken else name, taken): natural(
            sheet, cells[name], found.observed
        )
        for name in cells
    }
    table = pd.concat([table, found.details, pd.DataFrame(others, cells.index)], axis="columns")

    keep, faulty = np.ones(len(table), bool), []
    for reason, bad in {
        "extra_cells": cells.index.isin(sheet.overfull) if sheet.overfull else False,
        **found.faults,
        "no_id": ids.isna(),
        "unreadable_time": times.unreadable,
        "no_time": times.values.isna(),
        "no_group": table["group"].isna() if "group" in labelled else False,
    }.items():
        if count := int((keep & bad).sum()):
            account.dropped[reason] += count
            faulty.append(table.loc[keep & np.asarray(bad), ["id", "time"]].assign(reason=reason))
            keep &= ~np.asarray(bad)
    if not keep.all():
        table = pd.DataFrame({name: table.pop(name).array[keep] for name in [*table]}, copy=False)
        gone = {*ids[~keep].dropna().unique()} - {*table["id"].unique()}
        if lost := sorted(gone.difference(excluded(options, gone))):
            account.warnings.append(f"{sheet.name} has no usable row for {some(lost)}.")
    columns = {"id": ",".join(id_columns) or None, "time": times.columns, **found.columns}
    columns |= labelled
    rows = Rows(table, list(found.values), columns, found.kind, times.unit, times.assumed, account)
    rows.faulty = pd.concat([rows.faulty, *faulty])
    return rows


def _ids_and_times(
    sheet: Sheet, id_columns: list[str], timed_by: list[str], found: Content, account: Account
) -> tuple[pd.Series, Times]:
    if len(id_columns) == 1:
        ids = labels(ids_in(sheet, id_columns[0]))
    elif id_columns:
        ids = _joined_labels(pd.DataFrame({c: ids_in(sheet, c) for c in id_columns}), id_columns)
    else:
        ids = pd.Series(sheet.animal, sheet.cells.index, dtype="str")
    if not timed_by:
        return ids, count_steps(ids, account)
    return ids, read_times(sheet, timed_by, ids, found.observed & ids.notna(), account)


def _better_id(
    sheet: Sheet, id_columns: list[str], times: Times, found: Content, burst: list[str]
) -> list[str]:
    """The id columns, after checking them against the tracks that other columns give."""
    chosen = next(iter(id_columns), None)
    if chosen and (is_movebank(sheet) or WINDOW_BURST in sheet.cells):
        return id_columns  # Movebank's and movezoo's own ids can be trusted
    may_count = chosen is not None and mostly_numbers(sheet.cells[chosen])
    if not (may_count or rival_columns(sheet, chosen, burst)):
        return id_columns
    time = times.values if times.columns else sheet.cells.index.to_series()
    fixes = some_fixes(time, times.unit, found.values, found.observed, found.kind)
    better = reconsider(sheet, chosen, fixes, burst, timed=bool(times.columns))
    return [better] if better else []


def _joined_labels(cells: pd.DataFrame, columns: list[str]) -> pd.Series:
    first, *others = (labels(cells[column]) for column in columns)
    return first.str.cat(others, sep=" ") if others else first
