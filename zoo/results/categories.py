"""The group `categories`: the user's other columns by which a budget can be split.

A column is kept if each animal has one value of it, or if it has few values in all.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.groups.context import Context, Part
from movezoo.models.parts.data import Series, Tracks
from movezoo.reading.overview import printable
from movezoo.results.view import FitView

GROUP = "categories"
MOST_LEVELS = 40
_MOST_BY_ROW = 30  # columns, each of which takes a byte for every row
_LONGEST = 100  # characters in a level; longer text is a remark


def group(context: Context) -> Part:
    data = context.target.data
    return Part({GROUP: categories(data)}) if isinstance(data, Tracks | Series) else Part()


def categories(data: Tracks | Series) -> xr.Dataset:
    """`of_animal` has each animal's level, and `code` each row's place in `level`. "" is empty."""
    table = data.table
    own = data.columns if isinstance(data, Series) else table.columns[2:4]
    opens = np.diff(pd.factorize(table["id"])[0], prepend=-1) != 0
    most, stride = max(MOST_LEVELS, opens.sum()), len(table) // 10_000 + 1
    of_animal, of_row = {}, {}
    for name in table.columns.difference(["id", "time", "burst", "row", *own], sort=False):
        if table[name].iloc[::stride].nunique() > most:  # which spares a pass over measurements
            continue
        codes, values = pd.factorize(table[name])
        if not 0 < len(values) <= most or max(map(len, levels := [*texts(values), ""])) > _LONGEST:
            continue
        if not (np.diff(codes) != 0)[~opens[1:]].any():
            of_animal[printable(str(name))] = [levels[code] for code in codes[opens]]
        elif len(values) <= MOST_LEVELS:
            levels += [""] * (MOST_LEVELS - len(values))
            of_row[printable(str(name))] = codes.astype(np.int8), levels

    found = xr.Dataset()
    if of_animal:
        found["of_animal"] = ("animal_column", "id"), list(of_animal.values())
        found["animal_column"] = list(of_animal)
    if names := sorted(of_row, key=lambda name: of_row[name][0].max())[:_MOST_BY_ROW]:
        found["code"] = ("column", "observation"), np.array([of_row[name][0] for name in names])
        found["level"] = ("column", "place"), [of_row[name][1] for name in names]
        found["column"] = names
    return found


def texts(values: Iterable[object]) -> list[str]:
    """Values as the names of levels, with no ".0" after a whole number."""
    return [
        printable(str(each).removesuffix(".0") if isinstance(each, float) else str(each))
        for each in values
    ]


def names_in(fit: FitView) -> list[str]:
    """The columns that a fit has kept."""
    kept = fit.tree[GROUP].dataset if GROUP in fit.tree else xr.Dataset()
    return [str(n) for dim in ("animal_column", "column") if dim in kept for n in kept[dim].values]


def column_of(fit: FitView, name: str) -> tuple[np.ndarray, list[str]]:
    """(fix,) indices into the levels of one of `names_in`, and those levels. "" is empty."""
    kept = fit.tree[GROUP].dataset
    if "of_animal" in kept and name in kept["animal_column"].values:
        levels = kept["of_animal"].sel(animal_column=name).values
        return fit.tree["constant_data"].dataset["id_index"].values, [*map(str, levels)]
    column = kept.sel(column=name)
    return column["code"].values % column.sizes["place"], [*map(str, column["level"].values)]
