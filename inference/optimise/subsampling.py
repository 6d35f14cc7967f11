"""Stretches of the data that stand in for the whole, where a pass over it is dear."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from movezoo.inference.execution.windows import MANY
from movezoo.inference.optimise import differences
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.posterior import anchors
from movezoo.inference.progress import announce
from movezoo.inference.target import Target

SUBSAMPLE_ROWS = 2**16
"""Rows in the sample whose curvature guides the climb."""
_NEAR = 0.005  # nats that a Newton step may still promise
_MISFIT = 0.2  # of the sample's curvature, so about a tenth of a standard deviation


def stretches(target: Target, rows: int, each: int, rng: np.random.Generator) -> Target:
    """`rows` of the data, in stretches of `each` that are spread evenly over them."""
    among = np.array_split(np.arange(target.rows // each), rows // each)
    firsts = each * anchors.covering(target, np.array([rng.choice(some) for some in among]), each)
    kept = np.add.outer(firsts, np.arange(each)).ravel()
    if target.local:
        return target.take(kept)
    return target.only(np.isin(np.arange(target.rows), kept[kept % each > 0]))


def weighted_subsample(objective: Objective, rng: np.random.Generator) -> Objective | None:
    """The objective on a sample, weighted up to the whole. Small data need none."""
    target = objective.target
    if not target.local or target.rows <= MANY or 16 * target.cutoffs.depth > SUBSAMPLE_ROWS:
        return None
    sample = stretches(target, SUBSAMPLE_ROWS, 4 * target.cutoffs.depth, rng)
    whole, part = (np.count_nonzero(each.data.clock.step) for each in (target, sample))
    return replace(objective.on(sample), weight=whole / part) if part else None


def newton(objective: Objective, point: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Descend from near the mode in few passes."""
    scale = objective.scale(hessian)
    # A sample's own mode lies some of its standard deviations from that of the whole.
    near = _NEAR if objective.weight == 1 else objective.weight / 4
    return quasi_newton(objective, point, scale @ scale.T, near, 30)


def quasi_newton(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    inverse: np.ndarray,
    near: float,
    steps: int,
    longest: np.ndarray | float = np.inf,
) -> np.ndarray:
    """Step until under `near` is promised, mending a rough `inverse` Hessian by the BFGS rule."""
    (value, slope), reach = function(point), 1.0
    for _ in range(steps):
        step = -inverse @ slope
        if -reach * step @ slope / 2 < near:
            break
        step *= reach / np.max(abs(step) / longest, initial=1.0)
        new_value, new_slope = function(point + step)
        change = new_slope - slope
        if mended := np.isfinite(new_value) and step @ change > 0:
            along = step / (step @ change)
            inverse = inverse - np.outer(along, change @ inverse)
            inverse += np.outer(step - inverse @ change, along)
        if new_value < value:
            point, value, slope, reach = point + step, new_value, new_slope, 1.0
        else:
            reach /= 1.5 if mended else 4
    return point


def curvature(
    objective: Objective, hessian: np.ndarray | None, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The Hessian: a sample's `hessian`, if that foretells the whole gradient a little way off.

    It will not if the sample misses a rare state or an odd animal, and all the data are then used.
    """
    if hessian is None:
        return objective.curvature(point)
    scale, slope = objective.scale(hessian), objective(point)[1]
    step = scale @ rng.choice([-0.5, 0.5], len(point))
    misfit = (objective(point + step)[1] - slope - hessian @ step) @ scale
    if abs(misfit).max(initial=0.0) < 0.5 * _MISFIT:
        return hessian
    announce("Measuring the curvature on all the data")
    nudges = 0.01 * scale.T
    changes = differences.forward(lambda x: objective(x)[1], point, nudges)
    hessian = np.linalg.solve(nudges, changes)
    return (hessian + hessian.T) / 2
