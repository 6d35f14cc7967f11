"""Transition probabilities, mean dwell times and time shares at chosen covariate values."""

import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.places.availability import AVAILABLE
from movezoo.reading.options import some
from movezoo.results.view import FitView

LOG_FACTORS = np.linspace(-10.0, 10.0, 81)
"""Logs of multipliers on the rate of leaving a state. The mean bout length is stored for each."""
_DAILY = re.compile(r"~ ?daily\([1-9]\)")
_MOST_POINTS = 1_000
_ESTIMATES = ["quantity", "state", "term", "estimate", "lower", "upper", "unit"]


def entries(quantity: str, value: np.ndarray, unit: str, terms: Sequence[Any]) -> pd.DataFrame:
    """Tabulate estimates and 95% intervals from (sample, point, state, term) values.

    The first sample is the estimate, and the others are draws.
    """
    point, state, term = np.indices(value.shape[1:]).reshape(3, -1)
    lower, upper = np.quantile(value[1:], [0.025, 0.975], axis=0).reshape(2, -1)
    columns = quantity, state + 1, np.array(terms, str)[term], value[0].ravel(), lower, upper, unit
    return pd.DataFrame({"point": point, **dict(zip(_ESTIMATES, columns, strict=True))})


def switching_at(stored: xr.Dataset, terms: np.ndarray) -> pd.DataFrame:
    """Transition probabilities, mean dwell times and time shares at each `point`.

    `stored` is the fit's `switching` group, and `terms` is a centred (point, term) design matrix.
    """
    shifts = np.einsum("pt,sijt->spij", terms, stored["effect"].values).clip(-100, 100)
    rates = stored["leads_to"].values[:, None] * np.exp(shifts)
    factor = rates.sum(axis=-1)
    leads_to, states = rates / factor[..., None], factor.shape[-1]

    grid, log_mean = stored["log_factor"].values, np.log(stored["bout_mean"].values)
    mean = np.empty_like(factor)
    for sample, state in np.ndindex(len(mean), states):
        at = np.log(factor[sample, :, state])
        mean[sample, :, state] = np.exp(np.interp(at, grid, log_mean[sample, :, state]))

    balance = (np.eye(states) - leads_to + 1).swapaxes(-1, -2)
    time = np.linalg.solve(balance, np.ones((states, 1)))[..., 0] * mean
    pace = (stored.attrs["interval"] / mean)[..., None]
    leave = -np.expm1(-pace) if stored.attrs["chain"] == "semi-markov" else pace
    change = leave * (leads_to - np.eye(states))
    matrix = linalg.expm(change) if stored.attrs["chain"] == "markov" else np.eye(states) + change
    routes = [f"to {state + 1}" for state in range(states)]
    tables = [
        entries("probability", matrix, "", routes),
        entries("dwell_mean", mean[..., None], stored.attrs["unit"], [""]),
        entries("time_share", (time / time.sum(axis=-1, keepdims=True))[..., None], "", [""]),
    ]
    return pd.concat(tables).sort_values("point", kind="stable")


def effects(fit: FitView) -> pd.DataFrame:
    """Tabulate each quantity along each covariate's range, with the others at typical values."""
    if "effects" not in fit.tree:
        raise InputError('This fit has no covariates. Try --set switching="~ daily(1)".')
    names = ["covariate", "value", "level", *_ESTIMATES]
    table = pd.DataFrame({name: fit.tree["effects"][name].values for name in names})
    return table.assign(state=table["state"].astype("Int64").replace(0, pd.NA))


def stored_formulas(fit: FitView) -> dict[str, str]:
    """The text of each of the fit's formulas, by the name of its option."""
    options, derived = fit.summary["options"], fit.summary.get("derived", {})
    found = {name: text for name, text in options.items() if f"{name}_effect" in derived}
    return found | ({"selection": options["selection"]} if AVAILABLE in derived else {})


def harmless(formula: str) -> bool:
    """Whether a formula is a daily cycle alone, which runs none of its author's code."""
    return bool(_DAILY.fullmatch(formula))


def formulas_given_again(
    fit: FitView, formulas: Mapping[str, str] | None, *names: str
) -> dict[str, str]:
    """The fit's formulas, or those in `names`, as the user has supplied them in `formulas`.

    A formula is code, so a stored one is never run. Raises `InputError` unless each is supplied
    again and matches the stored text. A daily cycle alone is known to be harmless, and need not be.
    """
    stored = stored_formulas(fit)
    formulas = {k: v for k, v in stored.items() if harmless(v)} | dict(formulas or {})
    for name in formulas.keys() - stored.keys():
        raise InputError(f"The fit has no formula for {name}. Leave it out.")
    wanted = {name: stored[name] for name in names or stored}

    def words(text: Any) -> str:
        return "".join(str(text).split()).lstrip("~")

    if any(words(formulas.get(k)) != words(text) for k, text in wanted.items()):
        flags = " ".join(
            f"--set {shlex.quote(name)}={shlex.quote(text)}" for name, text in wanted.items()
        )
        raise InputError(
            "A formula is code, so none is run from a stored fit. If you trust what this fit "
            f"holds, give it again: {flags}"
        )
    return {name: "~ " + str(formulas[name]).strip(" ~") for name in wanted}


def chosen(fit: FitView, at: Mapping[str, Any] | None, formula: str | None) -> pd.DataFrame:
    """Compute the table that `tables.switching` returns."""
    from movezoo.models.parts.handlers.design import held_at

    if "switching" not in fit.tree:
        raise InputError('Switching follows no covariate here. Fit with --set switching="~ ...".')
    stored, memory = fit.tree["switching"].to_dataset(), fit.summary["derived"]["switching_effect"]
    if not at:
        return switching_at(stored, np.zeros((1, stored.sizes["term"]))).drop(columns="point")
    if not memory:
        raise InputError("The fit was saved without locations, and so without its covariates.")
    text = formulas_given_again(fit, {"switching": formula or ""}, "switching")["switching"]
    values = {name: _values(name, given, memory["covariates"]) for name, given in at.items()}
    if np.prod([len(each) for each in values.values()], dtype=float) > _MOST_POINTS:
        raise InputError(f"--at gives over {_MOST_POINTS:,} combinations. Give fewer values.")
    points = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    terms = held_at(text, memory, points)
    if not np.isfinite(terms).all():
        raise InputError(f"{text!r} is not a finite number at some values of --at.")
    table = switching_at(stored, terms).reset_index(drop=True)
    points = points.rename(columns={name: f"{name}_original" for name in _ESTIMATES})
    return pd.concat([points.iloc[table.pop("point")].reset_index(drop=True), table], axis=1)


def _values(name: str, given: Any, outlines: Mapping[str, Any]) -> list[Any]:
    if name not in outlines:
        raise InputError(f"--at names {name!r}, but the covariates are {some(list(outlines), 20)}.")
    levels = outlines[name].get("levels")
    whole = not isinstance(given, str) or given in (levels or ())
    values = [str(each).strip() for each in (np.ravel(given) if whole else given.split(","))]
    if levels:
        if not set(values) <= set(levels):
            raise InputError(f"{name} can be {some(levels, 20)}, not {given!r}.")
        return values
    numbers = pd.to_numeric(pd.Series(values), errors="coerce")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} takes numbers, as in 5,10,20, not {given!r}.")
    return numbers.tolist()
