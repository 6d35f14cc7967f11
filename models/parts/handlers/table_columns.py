"""Columns of the data's table as arrays for a user's model, which are cut into windows with it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array

from movezoo.models.parts.columns import lacking
from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.derived import derive
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.design import checked_covariates
from movezoo.models.parts.handlers.formulas import HOUR, SUN


class Levels(NamedTuple):
    """A column of labels.

    Attributes:
        index: (row,) each row's place in `names`.
        names: the labels, in sorted order.
    """

    index: Array  # type: ignore[assignment]
    names: tuple[str, ...]


def covariate(data: Data, name: str) -> Array:
    """(row,) a column of numbers, or `time_of_day` or `sun_elevation`, for use in a model.

    As in a formula, a step of a track takes the value at the fix where it starts, and a missing
    value takes the same animal's nearest.
    """
    return derive(data, f"covariate {name}", partial(_numbers, name)).rows


def levels(data: Data, name: str = "id") -> Levels:
    """Each row's animal, or its label in another column, as an index into a parameter."""
    made = derive(data, f"levels of {name}", partial(_labels, name))
    return Levels(made.rows, made.labels)


def _numbers(name: str, data: Data, memory: dict[str, Any] | None) -> Derived:
    if name not in (*data.table, HOUR, SUN):
        raise lacking(data, name, "covariate")
    steps, table, notes = checked_covariates(data, [name], memory and {name: {"typical": 0.0}})
    if table[name].dtype.kind not in "fiu":
        raise InputError(f"Column {name!r} holds text. Give it to levels, in place of covariate.")
    rows = pd.Series(table[name].to_numpy(float), steps).reindex(range(len(data.table)))
    memory = {"covariates": {name: {}}}
    return Derived(rows.bfill().ffill().to_numpy(), memory=memory, notes=tuple(notes))


def _labels(name: str, data: Data, memory: dict[str, Any] | None) -> Derived:
    if name not in data.table:
        raise lacking(data, name, "levels")
    column = data.table[name]
    if column.hasnans:
        row = data.table["row"][column.isna()].iloc[0]
        raise InputError(f"Column {name!r} is empty at row {row}. Give every row a label.")
    codes, found = pd.factorize(column, sort=True)
    here = [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in found]
    names = memory["levels"] if memory else here
    if new := [each for each in here if each not in names]:
        raise InputError(
            f"The fit has no parameters for {new[0]!r} in column {name!r}. To decode new animals, "
            "fit with --set pooled= in place of levels."
        )
    index = pd.Index(names).get_indexer(here)[codes].astype(np.int32)
    return Derived(index, labels=tuple(names), memory={"levels": names, "covariates": {name: {}}})
