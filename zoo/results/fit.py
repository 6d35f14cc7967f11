"""A fit, and the way back to one from its folder."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from movezoo.models.parts.errors import InputError
from movezoo.results import folders
from movezoo.results.individuals import abridged

FORMAT = 1
FILES = ("fit.nc", "parameters.csv", "states.csv", "report.html")
COLUMNS = ["parameter", "state", "term", "estimate", "sd", "lower", "upper", "unit"]
_TIMES = xr.coders.CFDatetimeCoder(time_unit="us")  # nanoseconds would not reach every year
_ESSENTIAL = ("estimate", "parameters")


class Fit:
    """What `fit`, `decode` and `load` return. Everything in it comes from `tree`.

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

    def save(
        self, folder: str | os.PathLike[str], *, locations: bool = True, timezone: Any = None
    ) -> None:
        """Write the fit's folder, whole or not at all. An earlier fit there is replaced.

        Args:
            folder: where. A file in it that movezoo did not write is never replaced.
            locations: if false, leave out every coordinate and map, and all that could give them.
            timezone: for the report's clock. By default the one the data were read in, or UTC.
        """
        from movezoo.results.export import contents

        folders.check(Path(folder), FILES)
        folders.write(Path(folder), *contents(self, locations, timezone))

    def __repr__(self) -> str:
        summary = self.summary
        verdict = "converged" if self.converged else "DID NOT CONVERGE"
        if self.converged and summary.get("unreliable"):
            verdict = f"NOT RELIABLE ({summary['unreliable']})"
        head = (
            f"{summary['model']} by {summary['method']}, {summary['observations']:,} observations, "
            f"log likelihood {summary['log_likelihood']:,.2f}, {verdict}"
        )
        table, note = abridged(self.parameters, summary)
        table = table.astype({"state": "string"}).fillna({"state": ""})
        lines = [head, table.to_string(index=False, float_format="{:.4g}".format), *note]
        lines += [f"Note: {each}" for each in summary.get("notes", [])]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])


def state_label(fit: Fit, state: int) -> str:
    """The user's name for a state, counted from 1, or else "State 2". Show it as plain text."""
    names = fit.summary.get("state_names")
    return names[state - 1] if names else f"State {state}"


def with_state_names(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """With a last column `state_name` for the numbers in `state`, if the states have names."""
    if not (names := fit.summary.get("state_names")):
        return table
    numbers = table["state"].fillna(0).to_numpy(int)
    return table.assign(state_name=pd.array(["", *names], dtype="str").take(numbers))


def load(folder: str | os.PathLike[str]) -> Fit:
    """Open a fit from its folder or its fit.nc. No code in it is run.

    Raises:
        InputError: if the fit is missing, damaged, or from a newer movezoo.
    """
    path = Path(folder)
    path = folders.whole(path) / "fit.nc" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no fit at {folder}. Give the folder that holds fit.nc.")
    damaged = f"{path} is damaged or is not a movezoo fit. Restore it from a copy, or fit again."
    try:
        with xr.open_datatree(path, engine="h5netcdf", decode_times=_TIMES) as stored:
            version = int(stored.attrs["format"])
            intact = version == FORMAT and not (Path(folder).is_dir() and folders.changed(path))
            fit = Fit(stored.load()) if intact else None
        whole = fit and all(name in fit.tree for name in _ESSENTIAL) and fit.summary["model"]
    except Exception as error:  # HDF5 and its wrappers raise many kinds
        raise InputError(damaged) from error
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, which is newer than this movezoo's format {FORMAT}. "
            "Upgrade movezoo to open it."
        )
    if fit is None or not whole:
        raise InputError(damaged)
    return fit
