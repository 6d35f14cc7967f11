"""Individual-level rows (random effects) in the parameter table of a pooled fit."""

from typing import Any

import pandas as pd


def pooling(summary: dict[str, Any]) -> dict[str, Any]:
    """The grouping column (`by`) and the pooled `parameters`, or {} if none were pooled."""
    return summary.get("derived", {}).get("pooled", {})


def of_individuals(table: pd.DataFrame, summary: dict[str, Any]) -> pd.Series:
    """Whether each row of the parameter table belongs to a single animal or group."""
    names = pooling(summary).get("parameters", [])
    return table["parameter"].isin([f"{name}_individual" for name in names])


def abridged(table: pd.DataFrame, summary: dict[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """The population-level rows, and a note on the individual rows left out, if any."""
    own = of_individuals(table, summary)
    names = ", ".join(table["parameter"][own].unique())
    note = f"Another {own.sum():,} rows ({names}) are in parameters.csv and fit.parameters."
    return table[~own], [note] * bool(own.any())
