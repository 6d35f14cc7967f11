"""Intervals that allow for observations that depend on each other within clusters."""

from dataclasses import replace

import numpy as np
from scipy import stats

from movezoo.inference.estimate import Estimate
from movezoo.inference.terms import derivatives


def widen(estimate: Estimate, clusters: np.ndarray) -> Estimate:
    """Stretch the draws to the sandwich covariance. `clusters` numbers each term's, or is -1.

    The spread of the clusters' scores replaces the curvature as the measure of the data's noise.
    It rests on few clusters, so it is scaled by Student's t, and it never narrows the draws.
    """
    point, size = estimate.point, len(estimate.point)
    if not size:
        return estimate
    axes = np.linalg.cholesky(estimate.spread)
    scores = derivatives(estimate.target, point, axes, clusters)[1]
    count = scores.shape[1]
    noise = count * np.atleast_2d(np.cov(scores)) * (stats.t.ppf(0.975, count - 1) / 1.96) ** 2
    ratios, directions = np.linalg.eigh(noise + axes.T @ estimate.from_prior @ axes)
    stretch = axes @ (directions * np.sqrt(ratios.clip(1.0))) @ directions.T @ np.linalg.inv(axes)
    return replace(estimate, draws=point + (estimate.draws - point) @ stretch.T)
