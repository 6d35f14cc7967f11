"""Balanced accuracy of decoded states against labels, from a (label, state) table of counts."""

import numpy as np
from numpy.typing import ArrayLike


def recalls(counts: ArrayLike) -> np.ndarray:
    """(label, state) the share of each label's observations in each state that is given to it.

    A state is given to the label of which it holds the largest share, so several may go to one
    label. A row sums to its label's recall, which is NaN for a label with no observations.
    """
    counts = np.asarray(counts, float)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    given = np.arange(len(counts))[:, None] == shares.argmax(axis=0)
    return np.where(totals > 0, shares * given, np.nan)


def balanced_accuracy(counts: ArrayLike) -> float:
    """The mean recall of the labels that occur. With n of them it is at least 1 / n."""
    return float(np.nanmean(recalls(counts).sum(axis=1)))
