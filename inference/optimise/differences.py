"""Finite differences. The evaluations run in threads, and each row of `steps` is one offset."""

from collections.abc import Callable

import numpy as np

from movezoo.inference.execution.threads import thread_map

type Function = Callable[[np.ndarray], np.ndarray]


def forward(function: Function, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(step, ...) the change in the function over each step."""
    centre, *moved = thread_map(function, [point, *(point + steps)])
    return np.reshape(moved, (len(steps), *centre.shape)) - centre


def either_side(function: Function, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(2, step, ...) the function a step ahead and a step behind, for central differences."""
    values = np.array(thread_map(function, [*(point + steps), *(point - steps)]))
    return values.reshape(2, len(steps), *values.shape[1:] or [0])


def hessian(
    gradient: Function, point: np.ndarray, widths: np.ndarray, central: bool = True
) -> np.ndarray:
    """The Hessian by differences of the gradient. Entries with a width of 0 get zeros."""
    free, found = np.flatnonzero(widths), np.zeros((len(point), len(point)))
    if central:
        up, down = either_side(lambda x: gradient(x)[free], point, np.diag(widths)[free])
        changes = (up - down) / 2
    else:
        changes = forward(lambda x: gradient(x)[free], point, np.diag(widths)[free])
    found[np.ix_(free, free)] = changes / widths[free, None]
    return (found + found.T) / 2
