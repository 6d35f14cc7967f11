"""Trim rows to a period, to collar deployments and to trips, and drop excluded animals."""

import dataclasses
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.files.numbers import labels, numbers
from movezoo.reading.files.sheet import Sheet, make_sheet
from movezoo.reading.files.sources import read_each
from movezoo.reading.options import Account, flag, some
from movezoo.reading.rows import Rows
from movezoo.reading.times.parsing import read_moments
from movezoo.results.csv_text import from_text


def trim(rows: Rows) -> None:
    """Apply `from_`, `to`, `deployments`, `exclude` and `trips`.

    A row already dropped as faulty is counted under one of these reasons instead, if it applies.
    """
    options = rows.account.options
    for option in ("from_", "to"):
        if option in options:
            cell = pd.DataFrame([str(options[option])])
            sheet = make_sheet("The command", "", [flag(option)], cell)
            try:
                (bound,) = bounds(
                    sheet, flag(option), rows.account, not rows.unit, option == "to"
                ).dropna()
            except ValueError:
                dated = "a date such as 2024-05-31, or a time such as '2024-05-31 18:00'"
                form = "a number, as the times are" if rows.unit else dated
                raise InputError(f"{flag(option)} {options[option]!r} must be {form}.") from None
            beyond = operator.gt if option == "to" else operator.lt
            ids = {*rows.table["id"].unique()}
            _recount(rows, beyond(rows.faulty["time"], bound), "outside_period")
            rows.drop(beyond(rows.table["time"], bound), "outside_period")
            if lost := sorted(ids.difference(rows.table["id"].unique())):
                rows.account.warnings.append(f"{flag(option)} leaves no rows for {some(lost)}.")
    if "deployments" in options:
        tables = read_each(options["deployments"], rows.account, lambda s: _deployments(s, rows))
        _deploy(rows, pd.concat(tables))
    if "exclude" in options:
        _exclude(rows)
    if "trips" in options:
        tables = read_each(options["trips"], rows.account, lambda s: _deployments(s, rows, "trips"))
        _keep_trips(rows, pd.concat(tables))


def _recount(rows: Rows, unwanted: Any, reason: str) -> None:
    for fault, count in rows.faulty["reason"][unwanted].value_counts().items():
        rows.account.dropped.update({fault: -count, reason: count})
    rows.account.dropped, rows.faulty = +rows.account.dropped, rows.faulty[~unwanted]


def excluded(options: Mapping[str, Any], ids: Collection[str]) -> list[str]:
    """The ids that `exclude` names. An item that is not itself an id is split at commas."""
    given, names = options.get("exclude", []), []
    for item in map(str, given if isinstance(given, list | tuple | set) else [given]):
        names += [item] if item in ids else [name.strip() for name in item.split(",")]
    return names


def _exclude(rows: Rows) -> None:
    ids = sorted({*rows.table["id"].unique(), *rows.faulty["id"].dropna().unique()})
    names = excluded(rows.account.options, ids)
    if unknown := [name for name in names if name not in ids]:
        raise InputError(f"--exclude names {some(unknown)}, but the ids are {some(ids, 40)}.")
    _recount(rows, rows.faulty["id"].isin(names), "excluded")
    rows.drop(rows.table["id"].isin(names), "excluded")


def bounds(sheet: Sheet, column: str, account: Account, dated: bool, ends: bool) -> pd.Series:
    """Read a column of start or end times, comparable with the rows' times.

    If these are `ends`, a date with no time of day means the end of that day.
    """
    cells = sheet.cells[column]
    if not dated:
        return numbers(sheet, cells, strict=True)
    text = cells.astype("str")
    if ends:
        bare = ~text.str.contains(r":|^\d+[.,]\d+$|^\d{9}") & text.notna()
        serial = text.str.fullmatch(r"\d{5}")
        text = text.mask(bare, text + np.where(serial, ".99999999", " 23:59:59.999999"))
    sheet.cells[column] = text
    times = read_moments(sheet, [column], dataclasses.replace(account, warnings=[]))
    unclear = text.notna() & (times.values.isna() | bool(times.unit))
    sheet.refuse(cells, unclear, "is not one clear moment. Write it like 2024-05-31 18:00+02:00.")
    return times.values if text.notna().any() else pd.Series(pd.NaT, text.index)


def _deployments(sheet: Sheet, rows: Rows, kind: str = "deployments") -> pd.DataFrame:
    """The `id` in the data, `animal`, `start` and `end` of each deployment."""
    sheet.cells = sheet.filled()
    named = [labels(sheet.cells[c]) for role in ("collar", "animal") for c in sheet.best(role)]
    edges = {edge: next(sheet.known(edge), []) for edge in ("start", "end")}
    if not named or not any(edges.values()):
        raise sheet.lacks(kind, "It needs columns id, start and end, and may add animal.")
    ids = rows.table["id"].unique()
    table = pd.DataFrame({"id": max(named, key=lambda names: names.isin(ids).sum())})
    table["animal"] = named[-1].fillna(table["id"])
    time = pd.concat([rows.table["time"], rows.faulty["time"]])
    for edge, open_end in (("start", time.min()), ("end", time.max())):
        table[edge], table[f"has {edge}"] = open_end, False
        if edges[edge]:
            given = bounds(sheet, edges[edge][0], rows.account, not rows.unit, edge == "end")
            table[edge], table[f"has {edge}"] = given.fillna(open_end), given.notna()
    backwards = table["has start"] & table["has end"] & (table["end"] < table["start"])
    sheet.refuse(named[0], backwards, "ends before it starts. Mend its dates.")
    return table


def _deploy(rows: Rows, deployments: pd.DataFrame) -> None:
    ids = set(rows.table["id"].unique())
    unlisted = sorted(ids - set(deployments["id"]))
    if len(unlisted) == len(ids):
        raise InputError(f"The deployments name none of the ids in the data: {some(unlisted)}.")
    if unlisted:
        rows.account.warnings.append(f"No deployment names {some(unlisted)}, so all rows stay.")
    animal = _wearers(rows.faulty, deployments)
    placed = rows.faulty[["id", "time"]].notna().all(axis="columns").to_numpy()
    rows.faulty["id"] = pd.array(animal, dtype="str")
    _recount(rows, placed & pd.isna(animal), "not_deployed")
    animal = _wearers(rows.table, deployments)
    rows.table["id"] = pd.array(animal, dtype="str")
    rows.drop(pd.isna(animal), "not_deployed")


def _keep_trips(rows: Rows, trips: pd.DataFrame) -> None:
    """Drop the rows outside the trips, and make each trip a burst."""

    def numbers(table: pd.DataFrame) -> np.ndarray:
        """(row,) the number of each row's trip, or -1."""
        found, time = np.full(len(table), -1), table["time"].to_numpy()
        positions = table.groupby("id").indices
        for number, trip in enumerate(trips.itertuples()):
            own = positions.get(trip.id, np.zeros(0, int))
            found[own[(time[own] >= trip.start) & (time[own] <= trip.end)]] = number
        return found

    ids = {*rows.table["id"].unique()}
    trips["id"] = [name if name in ids else from_text(str(name)) for name in trips["id"]]
    if not ids & {*trips["id"]}:
        raise InputError(f"The trips name none of the ids in the data: {some(sorted(ids))}.")
    if unknown := sorted({*trips["id"]} - ids):
        rows.account.warnings.append(f"--trips names {some(unknown)}, of which there are no rows.")
    trip = numbers(rows.table)
    _recount(rows, numbers(rows.faulty) < 0, "outside_trips")
    rows.table["burst"] = rows.table["burst"] * len(trips) + trip
    rows.drop(trip < 0, "outside_trips")
    if lost := sorted(ids.difference(rows.table["id"].unique())):
        rows.account.warnings.append(f"--trips leaves no rows for {some(lost)}.")


def _wearers(table: pd.DataFrame, deployments: pd.DataFrame) -> np.ndarray:
    """(row,) the animal that wore each row's collar, or NaN. An unlisted id is kept as it is."""
    time, positions = table["time"].to_numpy(), table.groupby("id").indices
    animal = table["id"].mask(table["id"].isin(deployments["id"])).to_numpy(object, copy=True)
    for one in deployments[deployments["id"].isin(positions)].itertuples():
        own = positions[one.id]
        own = own[(time[own] >= one.start) & (time[own] <= one.end)]
        if (pd.notna(animal[own]) & (animal[own] != one.animal)).any():
            raise InputError(
                f"The deployments put {one.id!r} on two animals at once. "
                "Mend them, with clock times if it changed animals within a day."
            )
        animal[own] = one.animal
    return animal
