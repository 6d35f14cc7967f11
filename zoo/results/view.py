"""A fit's summary and tables, read from its DataTree."""

import json
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

COLUMNS = ["parameter", "state", "term", "estimate", "sd", "lower", "upper", "unit"]


class FitView:
    """The read-only part of a `Fit`, which is all that figures, tables and the report need.

    Attributes:
        tree: an ArviZ DataTree.
    """

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree = tree

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        return json.loads(self.tree.attrs["summary"])

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """The rows of parameters.csv: estimates with 95% intervals, in metres and minutes."""
        table = pd.DataFrame({name: self.tree["parameters"][name].values for name in COLUMNS})
        state = table["state"].astype("Int64").replace(0, pd.NA)
        return with_state_names(self, table.assign(state=state))

    @cached_property
    def states(self) -> pd.DataFrame:
        """The rows of states.csv: each observation's state and the probability of each state."""
        if "constant_data" not in self.tree:
            return pd.DataFrame(columns=["id", "time"])
        data, found = self.tree["constant_data"].to_dataset(), {}

        def label(name: str) -> Any:
            return pd.array(data[name].values, dtype="str").take(data[f"{name}_index"].values)

        if "decoded" in self.tree:
            decoded = self.tree["decoded"].to_dataset()
            found["state"] = decoded["best_state"].values.astype(int)
            found |= {f"p_{k}": p for k, p in enumerate(decoded["probability"].values.T, 1)}
            found |= (
                {"mode": decoded["best_mode"].values.astype(int)} if "mode" in decoded.dims else {}
            )
            found |= {"p_wild": decoded["wild"].values} if "wild" in decoded else {}
        found |= {name: data[name].values for name in ("burst", "row")}
        found |= {"file": label("file")} if "file_index" in data else {}
        time = pd.Series(data["time"].values)
        table = {
            "id": label("id"),
            "time": time.dt.as_unit("us").dt.tz_localize("UTC") if time.dtype.kind == "M" else time,
        }
        if "given" in data:
            for name, values in zip(
                data["given_column"].values, data["given"].values.T, strict=True
            ):
                table[f"{name}_original" if name in found else str(name)] = values
        return with_state_names(self, pd.DataFrame(table | found))


def state_label(fit: FitView, state: int) -> str:
    """The user's name for a state (counted from 1), or else a default such as "State 2".

    The name is the user's own text, so callers must not interpret it as markup.
    """
    names = fit.summary.get("state_names")
    return names[state - 1] if names else f"State {state}"


def state_words(fit: FitView, state: int) -> str:
    """How a state (counted from 1) moves, such as "slow and winding", or "" if that is unknown."""
    found = fit.summary.get("state_descriptions")
    return found[state - 1]["words"] if found else ""


def with_state_names(fit: FitView, table: pd.DataFrame) -> pd.DataFrame:
    """Append a `state_name` column for the numbers in `state`, if the states have names."""
    if not (names := fit.summary.get("state_names")):
        return table
    numbers = table["state"].fillna(0).to_numpy(int)
    return table.assign(state_name=pd.array(["", *names], dtype="str").take(numbers))
