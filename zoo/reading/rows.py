"""What tracks and series share: rows in time order, split into bursts."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError


def load(source: Any, options: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The user's table, and the start of its record."""
    inputs = []
    if isinstance(source, pd.DataFrame):
        table = source.reset_index(drop=True)
    else:
        paths = [Path(p) for p in (source if isinstance(source, list | tuple) else [source])]
        for path in paths:
            if not path.is_file():
                raise InputError(f"There is no file {path}.")
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            inputs.append({"name": path.name, "sha256": digest})
        table = pd.concat([pd.read_csv(p, dtype={"id": str}) for p in paths], ignore_index=True)
    table = table.rename(columns={options[k]: k for k in ("id", "time", "x", "y") if k in options})
    table["id"] = table["id"].astype(str) if "id" in table else "1"
    table["row"] = np.arange(1, len(table) + 1)
    record = {"rows": len(table), "inputs": inputs, "options": options, "time_unit": "min"}
    return table, record | {"notes": [], "warnings": [], "projection": None}


def arrange(
    table: pd.DataFrame, values: list[str], record: dict[str, Any]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Drop, sort and split the rows. Returns them and their minutes, and fills in the record."""
    options = record["options"]
    numeric = pd.api.types.is_numeric_dtype(table["time"])
    if not numeric:
        table["time"] = pd.to_datetime(table["time"], utc=True, format="ISO8601")
    whole = table.dropna(subset=["time", *values]).sort_values(["id", "time", *values])
    table = whole.drop_duplicates(["id", "time"]).reset_index(drop=True)
    elapsed = table["time"] - table["time"].min()
    minutes = elapsed.astype(float) if numeric else elapsed.dt.total_seconds() / 60
    step = minutes.groupby(table["id"]).diff()
    limit = options.get("max_gap") or 10 * step.groupby(table["id"]).transform("median")
    table["burst"] = (step.isna() | (step > limit)).cumsum() - 1
    span = table["time"].agg(["min", "max"])
    first, last = span.tolist() if numeric else span.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    record |= {
        "animals": table["id"].nunique(),
        "fixes": len(table),
        "bursts": table["burst"].nunique(),
        "first": first,
        "last": last,
        "columns": {"id": "id", "time": ["time"]},
        "dropped": {"missing": record["rows"] - len(whole), "repeated": len(whole) - len(table)},
        "gap_rule": "A long gap starts a new burst.",
    }
    front = ["id", "time", *values, "burst", "row"]
    return table[front + [c for c in table if c not in front]], minutes.to_numpy()
