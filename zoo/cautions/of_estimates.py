"""What a fit's own estimates say about how far it can be relied on."""

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.report import phrases

FEWEST_IN_STATE = 10
_UNREPORTED = ("initial",)  # the chance of each state where a burst opens
_MOST_NAMED = 12


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _names(table: pd.DataFrame) -> list[str]:
    return [
        " ".join(filter(None, [name, term, "" if pd.isna(state) else f"in state {state}"]))
        for name, state, term in table[["parameter", "state", "term"]].to_numpy()
    ]


def about_priors(table: pd.DataFrame, method: str) -> list[str]:
    """Name the parameters that owe most of their precision to the prior."""
    loose = table[(table["prior_share"] > 0.5) & ~table["parameter"].isin(_UNREPORTED)]
    if not (listed := _listed(_names(loose))):
        return []
    if not phrases.method(method).uses_priors:
        return [f"The data hardly settle these, so do not report them as measured: {listed}."]
    return [
        f"These are set by the prior and not by the data: {listed}. Unless that prior is your own "
        "knowledge, do not report them as measured."
    ]


def notes_on(table: pd.DataFrame) -> list[str]:
    """Name the parameters that have one limit only, and the angles that have no direction."""
    opened, found = table[table["estimate"].isna()], []
    floorless = (opened["lower"] == 0) | np.isinf(opened["lower"])
    ceiling = np.isfinite(opened["upper"])
    sides = np.select([ceiling, floorless], ["only an upper", "no"], "only a lower")
    for side, rows in opened.groupby(sides, sort=False):
        found.append(
            f"The data give {side} limit for {_listed(_names(rows))}, so the interval is open and "
            "there is no estimate."
        )
    round_about = (table["unit"] == "rad") & (table["upper"] - table["lower"] > 1.7 * np.pi)
    return found + [
        f"The data give {name} no direction: its interval goes nearly all the way round, as it "
        "does when turns are evenly spread."
        for name in _names(table[round_about])
    ]


def without_repeats(warnings: list[str], table: pd.DataFrame) -> list[str]:
    """Less the warnings that `tau` cannot be measured, where its open interval says so."""
    states = table.loc[(table["parameter"] == "tau") & table["estimate"].isna(), "state"].dropna()
    said = tuple(f"In state {state}, velocity is forgotten" for state in states)
    return [warning for warning in warnings if not warning.startswith(said)]


def known_fault(summary: dict, decoded: xr.Dataset | None) -> str | None:
    """Why a fit is not to be relied on even if it converged, in a few words."""
    if "fitted_to" in summary or summary.get("unreliable"):
        return summary.get("unreliable")
    if decoded is not None and "state_counts" not in summary:
        held = np.bincount(decoded["best_state"].values, minlength=decoded.sizes["state"] + 1)[1:]
        if held.min() < FEWEST_IN_STATE and summary["free_parameters"]:
            return f"the data hardly hold state {held.argmin() + 1}"
    return "some intervals are rough" if summary.get("inference", {}).get("rough") else None
