"""Rows that a short parameter table leaves out: those of individuals, and trivial ones."""

from typing import Any

import pandas as pd


def pooling(summary: dict[str, Any]) -> dict[str, Any]:
    """The grouping column (`by`) and the pooled `parameters`, or {} if none were pooled."""
    return summary.get("derived", {}).get("pooled", {})


def of_individuals(table: pd.DataFrame, summary: dict[str, Any]) -> pd.Series:
    """Whether each row of the parameter table belongs to a single animal or group."""
    names = pooling(summary).get("parameters", [])
    return table["parameter"].isin([f"{name}_individual" for name in names])


def trivial(table: pd.DataFrame) -> pd.Series:
    """Whether each row is of a `transition` with no choice in it, as between two states."""
    certain = ((table["estimate"] == 1) & (table["sd"] == 0)).groupby(table["parameter"])
    return (table["parameter"] == "transition") & certain.transform("all")


def abridged(table: pd.DataFrame, summary: dict[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """The population-level rows, and a note on the individual rows left out, if any."""
    own = of_individuals(table, summary)
    names = ", ".join(table["parameter"][own].unique())
    note = f"Another {own.sum():,} rows ({names}) are in parameters.csv and fit.parameters."
    return table[~own & ~trivial(table)], [note] * bool(own.any())
