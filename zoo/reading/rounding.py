"""Estimate the rounding error of values from the resolution at which they were written."""

import numpy as np


def rounding(values: np.ndarray) -> float:
    """The standard deviation of the values' rounding, or 0 if they show none.

    The resolution is the coarsest grid on which 95% of the steps between rows lie, so neither the
    origin nor a few values typed with more digits matter. The grids tried are the powers of ten
    and the shortest step, which finds halves, fives and 32-bit floats.
    """
    ends = np.flatnonzero(values[1:] != values[:-1])
    ends = ends[:: len(ends) // 10_000 + 1]
    steps = np.abs(values[ends + 1] - values[ends])
    if not steps.size:
        return 0.0
    typical = np.median(steps)
    grids = list(10.0 ** (np.ceil(np.log10(typical)) - np.arange(8)))
    if len(np.unique((steps / steps.min()).round())) > 3:
        grids.append(steps.min())
    for grid in sorted(grids, reverse=True):
        multiples = steps / grid
        on_grid = (np.abs(multiples - multiples.round()) < 0.01) & (multiples > 0.5)
        if on_grid.mean() >= 0.95 and grid > 1e-7 * typical:
            return float(f"{grid:.4g}") / 12**0.5
    return 0.0
