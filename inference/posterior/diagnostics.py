"""MCMC convergence diagnostics: R-hat, effective sample size, divergences and Geweke's scores."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike
from scipy import special

from movezoo.models.parts.caution import Caution

MOST_R_HAT, LEAST_ESS, MOST_DIVERGENT = 1.01, 200, 0.01
_MOST_FIXES = 5000


def geweke(draws: ArrayLike, first: float = 0.1, last: float = 0.5) -> np.ndarray:
    """Geweke's score for each quantity in (chain, draw, ...) draws.

    It is the mean over the `first` share of the chains less that over the `last`, divided by its
    Monte Carlo error, which comes from ArviZ. On chains that have converged it is standard normal.
    A quantity that never varies scores 0.
    """
    binary, draws = np.asarray(draws).dtype == bool, np.asarray(draws, dtype=float)
    if draws.ndim < 2 or min(first, last) * draws.shape[1] < 4 or first + last > 1:
        raise ValueError("Geweke needs (chain, draw, ...) draws, and 4 or more in each window.")

    def variance(window: np.ndarray) -> np.ndarray:
        error = np.nan_to_num(array_stats.mcse(window, chain_axis=0, draw_axis=1))
        if not binary:
            return error**2
        # A window may miss a rare event, so it takes its variance from all the draws.
        own, count = window.var(axis=(0, 1), ddof=1), window.shape[0] * window.shape[1]
        return draws.var(axis=(0, 1)) * np.where(own > 0, error**2 / own, 1 / count)

    length = draws.shape[1]
    early, late = draws[:, : int(first * length)], draws[:, -int(last * length) :]
    change = early.mean(axis=(0, 1)) - late.mean(axis=(0, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = np.nan_to_num(change / np.sqrt(variance(early) + variance(late))).clip(-99, 99)
    return np.where(np.ptp(draws, axis=(0, 1)) > 0, scores, 0.0)


class Verdict(NamedTuple):
    """Whether the chains converged, with the warnings and statistics behind that judgement."""

    converged: bool
    warnings: list[Caution]
    record: dict[str, Any]
    details: xr.Dataset
    notes: list[str]


def judge(
    draws: dict[str, np.ndarray],
    diverging: np.ndarray | None,
    of_states: xr.Dataset,
    advice: str = "",
) -> Verdict:
    """Check convergence from each quantity's (chain, draw) draws and the `state_scores`."""
    measured = _measure(draws) if draws else xr.Dataset()
    details, (faults, record) = of_states.merge(measured), _faults(measured) if draws else ([], {})
    for name in ("geweke", "geweke_fix", "geweke_time"):
        if name in details and (each := details[name].values.ravel()).size:
            beyond = int((abs(each) > 2).sum())
            record[name] = {"scores": each.size, "beyond_2": beyond, "expected": 0.0455 * each.size}
            # Neighbouring fixes have correlated scores, so only a large excess is evidence.
            if name != "geweke" and beyond > 0.2 * each.size + 10:
                faults.append(f"the states are still drifting ({beyond} of {each.size} scores)")

    advice = advice or "The run may be too short, or the data may not hold this many states."
    fact = f"The sampler did not converge: {'; '.join(faults)}."
    warnings = [Caution("not_converged", fact, advice)] if faults else []
    many = diverging is not None and bool(diverging.mean() >= MOST_DIVERGENT)
    record["divergences"] = 0 if diverging is None else int(diverging.sum())
    if record["divergences"]:
        opening = "The sampler did not converge: " if many else ""
        warnings.append(
            Caution(
                "divergences",
                f"{opening}{record['divergences']} of its steps diverged, so it may miss part of "
                "the posterior.",
                "Fix a parameter that the data hardly settle, or give it a tighter prior.",
            )
        )
    return Verdict(not faults and not many, warnings, record, details, [])


def unmixed(draws: dict[str, np.ndarray]) -> list[str]:
    """The quantities that would fail `judge`."""
    return [name for name, each in draws.items() if _faults(_measure({name: each}))[0]]


def mixing(draws: dict[Any, np.ndarray]) -> dict[str, Any]:
    """The largest `r_hat` and the least `ess`."""
    return _faults(_measure(draws))[1]


def _measure(draws: dict[str, np.ndarray]) -> xr.Dataset:
    values, along = np.stack(list(draws.values()), axis=-1), {"chain_axis": 0, "draw_axis": 1}
    # R-hat needs two chains, so a single chain is split in half.
    halves = values if len(values) > 1 else np.stack(np.split(values[0, values.shape[1] % 2 :], 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {
            "r_hat": np.nan_to_num(array_stats.rhat(halves, **along), nan=99.0).clip(max=99.0),
            "ess_bulk": array_stats.ess(values, method="bulk", **along),
            "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95), **along),
            "geweke": geweke(values),
        }
    variables = {name: ("quantity", np.nan_to_num(value)) for name, value in columns.items()}
    return xr.Dataset(variables, {"quantity": list(draws)})


def _faults(measured: xr.Dataset) -> tuple[list[str], dict[str, Any]]:
    table, faults = measured.to_dataframe(), []
    r_hat, ess, drift = (
        table["r_hat"],
        table[["ess_bulk", "ess_tail"]].min(axis=1),
        table["geweke"].abs(),
    )
    if r_hat.max() > MOST_R_HAT:
        faults.append(f"the chains disagree on {r_hat.idxmax()} (R-hat {r_hat.max():.3f})")
    if ess.min() < LEAST_ESS:
        faults.append(f"{ess.idxmin()} has only {ess.min():.0f} effective draws")
    if drift.max() > -special.ndtri(0.0001 / len(drift)):
        faults.append(f"{drift.idxmax()} is still drifting (Geweke {drift.max():.1f})")
    return faults, {"r_hat": float(r_hat.max()), "ess": float(ess.min())}


def state_scores(
    sequences: np.ndarray, states: int, step: np.ndarray, animal: np.ndarray
) -> xr.Dataset:
    """Geweke's scores for (chain, kept, row) sequences, by fix and by animal's time in states.

    A fix's score is that of the indicator of its commonest state. Fixes that have one state in 95%
    of the draws or more are left out.
    """
    shares = np.stack([(sequences == state).mean(axis=(0, 1)) for state in range(states)])
    unsure = np.flatnonzero(shares.max(axis=0) < 0.95)
    unsure = unsure[:: len(unsure) // _MOST_FIXES + 1]
    held = sequences[..., unsure] == shares.argmax(axis=0)[unsure]
    animals = animal.max() + 1
    time = [
        np.bincount(animal * states + each, step, animals * states)
        for each in sequences.reshape(-1, len(step))
    ]
    by_time = geweke(np.reshape(time, (*sequences.shape[:2], animals, states)))
    return xr.Dataset(
        {
            "geweke_fix": ("fix", geweke(held) if len(unsure) else np.zeros(0)),
            "geweke_time": (("animal", "state"), by_time),
        },
        {"fix": unsure, "state": 1 + np.arange(states)},
    )
