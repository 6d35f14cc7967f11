"""How coarsely numbers were written."""

import numpy as np


def resolution(values: np.ndarray) -> float:
    """The largest power of ten of which the values' differences are multiples, or 0."""
    steps = np.diff(np.unique(values))
    for digits in range(-3, 10):
        scaled = steps * 10.0**digits
        if steps.size and np.mean((np.abs(scaled - scaled.round()) < 0.01) & (scaled > 0.5)) > 0.95:
            return 10.0**-digits
    return 0.0
