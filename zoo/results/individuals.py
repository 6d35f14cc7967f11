"""The rows of a pooled fit's table that belong to single animals or groups."""

from typing import Any

import pandas as pd


def pooling(summary: dict[str, Any]) -> dict[str, Any]:
    """The column pooled `by` and the `parameters` pooled. It is empty if none were."""
    return summary.get("derived", {}).get("pooled", {})


def of_individuals(table: pd.DataFrame, summary: dict[str, Any]) -> pd.Series:
    names = pooling(summary).get("parameters", [])
    return table["parameter"].isin([f"{name}_individual" for name in names])


def abridged(table: pd.DataFrame, summary: dict[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """The population's rows, and a line on the others if there are any."""
    own = of_individuals(table, summary)
    names = ", ".join(table["parameter"][own].unique())
    note = f"Another {own.sum():,} rows ({names}) are in parameters.csv and fit.parameters."
    return table[~own], [note] * bool(own.any())
