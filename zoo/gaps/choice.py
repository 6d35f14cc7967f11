"""Decide which rows with no fix to add to tracks, for the option `fill_gaps`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from movezoo.catalogue import Model
from movezoo.gaps.filling import PARTS, Plan, filled, parts, steps_and_misses
from movezoo.gaps.missed import Attempts, dependence
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.unobserved import UNOBSERVED

OPTION = "fill_gaps"
_FINEST = 10.0  # the least length, in minutes, to aim for in a part of a step
_LEAST_TIME = 0.05  # the share of the time that long steps must hold to be worth cutting
_MOST_PARTS = 100_000  # the most rows to add, or half the number of steps if that is more


def candidates(model: Model, data: Any, settings: Mapping[str, Any]) -> tuple[Any, Tracks | None]:
    """The data with rows added for gaps, and perhaps a finer alternative to compare by a trial fit.

    Rows are added only for a model with the option `fill_gaps`. On a slow, regular schedule only a
    fit can tell whether the usual step should be cut too. The second result is then the data with
    those cuts, and otherwise None.
    """
    options = {**model.defaults, **settings}
    if OPTION not in model.defaults or not (isinstance(data, Tracks) and data.record):
        return data, None
    if options[OPTION] not in ("auto", "missed", "none"):
        raise InputError(f"{OPTION} must be auto, missed or none, not {options[OPTION]!r}.")
    if options[OPTION] == "none" or options.get("velocity") == "reset":
        return data, None
    attempts = Attempts.of(data)
    plan = Plan(*dependence(attempts, data.xy))

    def cut(grain: float | None) -> Tracks:
        return filled(data, plan._replace(grain=grain)) if plan.missed or grain else data

    step, missed = steps_and_misses(data, attempts, plan)
    step = np.sort(step[(step > 0) & (missed == 0)])
    if options[OPTION] == "missed" or str(options.get("states")) == "1" or not step.size:
        return cut(None), None
    usual, fine = np.median(step), _grain(step, _FINEST)
    if parts(usual, fine) > 1 and step[abs(step / usual - 1) < 0.1].sum() > step.sum() / 2:
        return cut(_grain(step, 2 * usual)), cut(fine)
    return cut(fine), None


def as_fitted(data: Any, summary: Mapping[str, Any]) -> Any:
    """New data with rows added by the same plan as in a stored fit."""
    if not (memory := summary.get("derived", {}).get(UNOBSERVED)):
        return data
    return filled(data, Plan(*(memory[name] for name in Plan._fields)))


def _grain(step: np.ndarray, least: float) -> float | None:
    """The minutes in each part, given sorted steps, or None if too little time would be cut."""
    typical = step[np.searchsorted(np.cumsum(step), step.sum() / 2)]  # the time-weighted median
    grain = float(max(typical / PARTS, least))
    while (parts(step, grain) - 1).sum() > max(_MOST_PARTS, len(step) / 2):
        grain *= 2
    return grain if step[parts(step, grain) > 1].sum() >= _LEAST_TIME * step.sum() else None
