"""Systematic resampling and effective sample size, for particle methods."""

import numpy as np

LEAST_SHARE = 0.5
"""Particles are resampled when their effective number falls below this share of them."""


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices by systematic resampling: each occurs within 1 of its expected number."""
    below = np.cumsum(weights)
    return np.searchsorted(
        below[:-1], below[-1] * (np.arange(count) + rng.random()) / count, "right"
    )


def effective(weights: np.ndarray) -> float:
    """The effective sample size of these weights, which need not sum to 1."""
    return float(weights.sum() ** 2 / (weights**2).sum())
