"""Pair the terms of fits that explain the same tracks in different variables."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from movezoo.messages import logger
from movezoo.models.parts.errors import InputError
from movezoo.results.one_scale.jacobian import Jacobian, jacobian, runs
from movezoo.results.view import FitView

_MANY_ZEROS = 0.01  # of the steps


def jacobians(fits: Mapping[str, FitView]) -> dict[str, Jacobian]:
    """Each fit's `Jacobian`.

    Raises:
        InputError: unless all explain the same movement, and the same things besides.
    """
    found = {name: jacobian(fit) for name, fit in fits.items()}
    (name, first), *others = found.items()
    for other, second in others:
        if first and second and (first.tracks, first.others) == (second.tracks, second.others):
            continue
        summaries = [fits[each].summary for each in (name, other)]
        if summaries[0]["fingerprints"]["values"] == summaries[1]["fingerprints"]["values"]:
            continue  # a later fit is the one that differs
        advice = "Fit the same quantities from the same rows."
        if first and second and first.tracks == second.tracks:
            advice = "Give both the same streams and known labels."
        elif all((each["data"] or {}).get("kind") == "tracks" for each in summaries):
            advice += " Steps in metres and turns in radians count as the positions they lead to."
        seen = [f"{', '.join(s['observed'])} in {s['observations']:,} rows" for s in summaries]
        raise InputError(
            f"{name} and {other} explain different observations ({seen[0]}; {seen[1]}), and "
            f"densities of different things cannot be compared. {advice}{_too_early(fits, found)}"
        )
    if lacking := [name for name, each in found.items() if not each]:
        raise InputError(
            f"{lacking[0]} cannot be scored as a density of positions.{_too_early(fits, found)}"
        )
    return {name: each for name, each in found.items() if each}


def _too_early(fits: Mapping[str, FitView], found: Mapping[str, Jacobian | None]) -> str:
    for name, fit in fits.items():
        summary = fit.summary
        of_tracks = (summary["data"] or {}).get("kind") == "tracks"
        if of_tracks and not (found[name] or summary.get("locations", True)):
            return (
                f" If an earlier movezoo saved {name} without locations, it lacks what relates "
                "steps to positions: use a copy that has them, or fit it again."
            )
    return ""


def on_positions(
    fits: Mapping[str, FitView], changes: Mapping[str, Jacobian], terms: Mapping[str, xr.DataArray]
) -> dict[str, xr.DataArray]:
    """Each fit's `terms` as log densities of positions, for the steps that all the fits score."""
    by_fix = {name: _by_fix(fit, changes[name], terms[name]) for name, fit in fits.items()}
    scored = {name: changes[name].scored & held for name, (_, held) in by_fix.items()}
    kept = np.logical_and.reduce(list(scored.values()))
    if in_runs := [name for name in fits if changes[name].in_runs]:
        unit = runs(fits[in_runs[0]])
        for name in in_runs:
            kept &= ~np.isin(unit, unit[changes[name].scored & ~kept])
    else:
        unit = _owners(min(terms.values(), key=len), len(kept))
    if kept.sum() < 2:
        raise InputError("These fits score hardly any of the same steps, so they cannot be ranked.")
    for name, (_, held) in by_fix.items():
        if "block" in terms[name].dims and "decoded" not in fits[name].tree and (held > kept).any():
            raise InputError(
                f"{name} scores fixes that another fit does not, and keeps only sums over blocks "
                "of them. Make each model score the same steps, and not a burst's first fix."
            )
    _explain(changes, scored, kept)
    _, firsts, unit = np.unique(unit[kept], return_index=True, return_inverse=True)
    labels = {"block": np.flatnonzero(kept)[firsts]}
    return {
        name: xr.DataArray(np.bincount(unit, (each + changes[name].log)[kept]), labels)
        for name, (each, _) in by_fix.items()
    }


def _owners(terms: xr.DataArray, fixes: int) -> np.ndarray:
    """(fix,) the index of the last term that begins at or before each fix."""
    return (np.searchsorted(terms[terms.dims[0]].values, np.arange(fixes), "right") - 1).clip(0)


def _by_fix(fit: FitView, change: Jacobian, terms: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """(fix,) each fix's part of the `terms`, and whether it has one.

    In a block, a fix has its log density at the estimate, and an equal share of the small rest.
    """
    firsts, fixes = terms[terms.dims[0]].values, len(change.scored)
    if firsts.max() >= fixes:
        raise InputError(
            "Steps can be set against positions only if every term of each model belongs to a fix."
        )
    held, own, owner = np.zeros(fixes, bool), np.zeros(fixes), _owners(terms, fixes)
    held[firsts] = True
    if "block" in terms.dims:
        if "decoded" in fit.tree:
            own = fit.tree["decoded"].dataset["log_density"].values
        held |= change.scored | (own != 0)
    rest = (terms.values - np.bincount(owner, own)) / np.bincount(owner, held)
    return own + held * rest[owner], held


def _explain(
    changes: Mapping[str, Jacobian], scored: Mapping[str, np.ndarray], kept: np.ndarray
) -> None:
    """Say what the scores now are, and warn of what could mislead."""
    logger.info("Steps and angles are scored as densities of the positions that they lead to.")
    steps = np.logical_or.reduce(list(scored.values())).sum()
    if lost := steps - kept.sum():
        fewest = min(scored, key=lambda name: scored[name].sum())
        logger.warning(
            f"{fewest} does not score every step, so {lost:,} of the {steps:,} are left out of "
            "all the scores."
        )
    name, most = max(changes.items(), key=lambda pair: pair[1].zeros)
    if most.zeros >= _MANY_ZEROS * steps:
        logger.warning(
            f"{most.zeros:,} of the {steps:,} steps have length zero. {name} gives that a chance "
            "of its own, spread over one cell of the coordinates' rounding, so it may win by "
            "forecasting repeated fixes and not by its states."
        )
