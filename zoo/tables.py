"""Tables derived from a fit: bouts, time budgets, confusion with labels and switching.

Each function in `__all__` takes a `Fit` and options that have defaults, and returns a DataFrame, or
raises `InputError` with the reason if its table does not apply to that fit. `movezoo table` offers
every one: `--timezone` gives `timezone`, `--at` gives `at` as a dict of texts, and `--set` gives
any other option.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.plots.common import time_use
from movezoo.plots.common.observations import (
    clock_zone,
    constants,
    decoded,
    time_unit,
    timing,
    with_unobserved,
)
from movezoo.results.runs import runs
from movezoo.results.switching import chosen
from movezoo.results.view import FitView, with_state_names

__all__ = [
    "bouts",
    "budget",
    "confusion",
    "daily_budget",
    "switching",
]


def bouts(fit: FitView) -> pd.DataFrame:
    """Every bout of the most probable sequence.

    Returns:
        `id`, `burst`, `state`, `start` and `end` (UTC), the `steps` that end in it, `minutes` if
        the data have times, `whole`, which is false for a bout that a gap or an end of the record
        cuts, and `probability`, the share of the bout that is expected to be truly in its state.
    """
    fit = with_unobserved(fit)
    found, data, when = decoded(fit), constants(fit), timing(fit)
    best, step, burst = found["best_state"].values, data["step"].values, data["burst"].values
    table, rows = runs(best, step, burst), np.arange(len(best))
    first, opens = table["first"].to_numpy(), np.diff(burst, prepend=burst[0] - 1) != 0
    last = first + table["steps"].to_numpy() - (step[first] > 0)
    right = np.r_[0, np.cumsum(step * found["probability"].values[rows, best - 1])]

    fixes = np.r_[0, np.cumsum((step > 0) & data.get("observed", True))]
    table["steps"] = fixes[last + 1] - fixes[first]

    time = fit.states["time"].array
    # A burst's first row has no earlier row, so the start of its step, if it has one, is found by
    # subtracting the step's length.
    back = np.where(opens[first], (when.end - when.start)[first], 0)
    back = pd.to_timedelta(back, "min").round("ms").array if when.dated else back
    table = table.assign(
        id=fit.states["id"].array[first],
        burst=burst[first],
        state=table["state"].astype(int),
        start=time[first - ~opens[first]] - back,
        end=time[last],
        probability=((right[last + 1] - right[first]) / table["minutes"]).clip(0, 1),
    )
    lengths = ["steps", "minutes"] if time_unit(fit) == "min" else ["steps"]
    columns = ["id", "burst", "state", "start", "end", *lengths, "whole", "probability"]
    return with_state_names(fit, table[columns].reset_index(drop=True))


def budget(fit: FitView) -> pd.DataFrame:
    """The share of each animal's observed time in each state, with a 95% interval.

    The interval covers uncertainty in the state sequence, the parameters and the times of switches.

    Returns:
        `id`, `observed_minutes` (or `observed_steps`), `state`, `share`, `lower` and `upper`; then
        the `unattributed_minutes` in gaps between bursts, and the `least` and `most` that the share
        of the whole record could be, whatever happened in them.
    """
    return with_state_names(fit, time_use.by_animal(fit))


def confusion(fit: FitView) -> pd.DataFrame:
    """How many observations with each of your labels fall in each state.

    Returns:
        `label`, `state`, `count`, and `matched`, which marks the best one-to-one matching.
    """
    if "agreement" not in fit.tree:
        raise InputError("This fit was scored against no labels. Fit with --labels COLUMN.")
    table = fit.tree["agreement"].to_dataset().to_dataframe(["label", "state"]).reset_index()
    return with_state_names(fit, table.assign(matched=table["matched"] == table["state"]))


def daily_budget(fit: FitView, timezone: Any = None) -> pd.DataFrame:
    """The share of each animal's observed time in each state on each day, with a 95% interval.

    A step that spans midnight is split there. `timezone` is as for `plots.daily_cycle`.

    Returns:
        The columns of `budget`, and the local `date`.
    """
    return with_state_names(fit, time_use.by_day(fit, clock_zone(fit, timezone)))


def switching(
    fit: FitView, at: Mapping[str, Any] | None = None, switching: str | None = None
) -> pd.DataFrame:
    """The chance of each switch in one step, mean bouts and shares of time, at chosen covariates.

    Args:
        fit: one with a formula for switching.
        at: one or more values for some covariates, which are crossed. The others are held
            typical. By default every term is at its mean.
        switching: the fit's formula, which `at` needs, since none is run from a stored fit.

    Returns:
        The covariates of `at`, `quantity` (`probability`, `dwell_mean` or `time_share`), `state`,
        `term` (where a switch leads), `estimate`, the 95% interval `lower` to `upper`, and `unit`.
    """
    return with_state_names(fit, chosen(fit, at, switching))
