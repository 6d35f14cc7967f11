"""What every particle method does with its weights."""

import numpy as np

LEAST_SHARE = 0.5
"""Particles are resampled when their effective number falls below this share of them."""


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices, each as often as its weight says, give or take one."""
    below = np.cumsum(weights)
    return np.searchsorted(
        below[:-1], below[-1] * (np.arange(count) + rng.random()) / count, "right"
    )


def effective(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())
