"""Serialise a fit into the files of its output folder."""

from typing import Any

from movezoo.report.page import render
from movezoo.results.csv_text import csv
from movezoo.results.privacy import without_locations
from movezoo.results.view import FitView


def contents(
    fit: FitView, locations: bool, timezone: Any
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The bytes of each output file by name, and the summary for summary.json."""
    fit = fit if locations else without_locations(fit)
    checked = {"fletcher32": True, "zlib": True, "complevel": 1, "shuffle": True}
    encoding = {
        node.path: {
            k: checked for k, v in node.data_vars.items() if v.size > 1 and v.dtype.kind in "bif"
        }
        for node in fit.tree.subtree
    }
    rounded = fit.states.round(
        {f"p_{k + 1}": 6 for k in range(fit.summary["states"])} | {"p_wild": 6}
    )
    files = {
        # xarray gives a view of a BytesIO, and Python 3.12.1 crashes if it collects one in a cycle.
        "fit.nc": bytes(fit.tree.to_netcdf(engine="h5netcdf", encoding=encoding)),
        "parameters.csv": csv(fit.parameters),
        "states.csv": csv(rounded),
        "report.html": render(fit, timezone).encode(errors="replace"),
    }
    return files, fit.summary
