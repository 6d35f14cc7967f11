"""Initiation of departures: who sets off first, lead times and a permutation test."""

import warnings

import numpy as np
import pandas as pd

RESOLUTION = 0.25  # of a window: onsets closer than this cannot be told apart
HANDICAP = 1 / 16  # of a window: the head start that the timing of a collar's fixes may still give
PERMUTATIONS = 1999
_RESAMPLES = 1024


def initiations(onsets: np.ndarray, window: float, rng: np.random.Generator) -> pd.DataFrame:
    """One row for each animal, from (sequence, departure, animal) onsets in minutes.

    An animal that took part in no departure has a score of 0, a p-value of 1, and no share or lead.
    """
    margin, switched = RESOLUTION * window, ~np.isnan(onsets)
    took_part = switched.any(axis=0)
    present = switched.any(axis=2, keepdims=True) & took_part
    credit = _credit(onsets, margin)
    late = np.zeros(took_part.shape)
    for animal, delay in enumerate(HANDICAP * window * np.eye(onsets.shape[2])):
        late[:, animal] = _credit(onsets + delay, margin)[..., animal].mean(axis=0)
    score, p_value = _test(credit.mean(axis=0), late, took_part, rng)

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty slices
        count = switched.sum(axis=2, keepdims=True)
        lead = (np.nansum(onsets, axis=2, keepdims=True) - count * onsets) / (count - 1).clip(1)
        chance = present / took_part.sum(axis=1, keepdims=True)
        columns = {
            "score": score,
            "p_value": p_value,
            "departures": took_part.sum(axis=0),
            **_estimate("share", credit, present, rng, unseen=1.0),
            "chance": chance.sum(axis=(0, 1)) / present.sum(axis=(0, 1)),
            **_estimate("lead", np.nan_to_num(lead), switched & (count > 1), rng),
        }
    return pd.DataFrame(columns)


def _credit(onsets: np.ndarray, margin: float) -> np.ndarray:
    """Share one unit of credit per departure among the onsets within `margin` of the first."""
    first = onsets <= np.fmin.reduce(onsets, axis=2, keepdims=True) + margin
    return first / first.sum(axis=2, keepdims=True).clip(1)


def _test(
    credit: np.ndarray, late: np.ndarray, took_part: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each animal's z-score of total credit, and its max-statistic permutation p-value.

    `credit`, `late` and `took_part` are (departure, animal). Each permutation shuffles every
    departure's credit among the animals that took part. The statistic tested comes from `late`, the
    credit that an animal keeps when its onsets are delayed by `HANDICAP`. A smaller bias in its
    collar's timing therefore gives no evidence, however many departures there are.
    """
    animals = credit.shape[1]
    mean, variance, dealt = np.zeros(animals), np.zeros(animals), np.zeros((PERMUTATIONS, animals))
    for row, among in zip(credit, took_part, strict=True):
        mean[among] += row[among].mean()
        variance[among] += row[among].var()
        dealt[:, among] += rng.permuted(np.tile(row[among], (PERMUTATIONS, 1)), axis=1)

    def standard(totals: np.ndarray) -> np.ndarray:
        return np.where(variance > 1e-12, totals - mean, 0.0) / np.sqrt(variance.clip(1e-12))

    beaten = standard(dealt).max(axis=1)[:, None] >= standard(late.sum(axis=0)) - 1e-9
    return standard(credit.sum(axis=0)), (1 + beaten.sum(axis=0)) / (1 + PERMUTATIONS)


def _estimate(
    name: str, values: np.ndarray, counted: np.ndarray, rng: np.random.Generator, unseen: float = 0
) -> dict[str, np.ndarray]:
    """Each animal's mean, and a 95% interval from a Bayesian bootstrap within each sequence.

    For a share, one extra departure of weight `unseen` is added. It counts as a failure for the
    lower limit and as a success for the upper. Where the sequences agree, that gives the
    Clopper-Pearson interval.
    """
    sequences, departures, _ = values.shape
    weights = rng.exponential(size=(sequences, _RESAMPLES // sequences, departures))
    extra = unseen * rng.exponential(size=(*weights.shape[:2], 1))
    total, weight = weights @ values, weights @ counted + extra
    mean = values.sum(axis=(0, 1)) / counted.sum(axis=(0, 1))
    lower = np.nanquantile(total / weight, 0.025, axis=(0, 1))
    upper = np.nanquantile((total + extra) / weight, 0.975, axis=(0, 1))
    return {name: mean, f"{name}_lower": lower + 0 * mean, f"{name}_upper": upper + 0 * mean}
