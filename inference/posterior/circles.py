"""Circular parameters: the entries of the flat vector that are angles, defined modulo 2 pi."""

from dataclasses import replace

import numpy as np

from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.target import Target
from movezoo.models.parts.circular import wrapped


def angles(target: Target) -> np.ndarray:
    """(free,) whether each entry is an angle."""
    structure = target.structure
    found = np.zeros(structure.free, bool)
    for site in structure.sites.values():
        if site.circular:
            found[site.free] = True
    return found


def apart(points: np.ndarray, centre: np.ndarray, circular: np.ndarray) -> np.ndarray:
    """The points less the centre, by the shorter way round where they are `circular`."""
    return np.where(circular, wrapped(points - centre), points - centre)


def wrap_angles(estimate: Estimate) -> Estimate:
    """The estimate with each angle's draws within pi of the point, so that quantiles are valid."""
    if not (circular := angles(estimate.target)).any():
        return estimate
    near = estimate.point + wrapped(estimate.draws - estimate.point)
    return replace(estimate, draws=np.where(circular, near, estimate.draws))


def facing(objective: Objective, point: np.ndarray) -> np.ndarray:
    """The point with each angle in turn set to its best direction, if that is far off.

    If an angle starts opposite its best direction, the optimiser shrinks its concentration to zero,
    where no gradient is left to recover by. The objective is nearly sinusoidal in the angle, so two
    gradients a quarter of a turn apart give its phase, however small its amplitude. Other entries
    that have strayed far from the prior's centre are then moved back, where that improves the
    objective.
    """

    def better(other: np.ndarray) -> np.ndarray:
        return other if objective(other)[0] < objective(point)[0] else point

    circular, axes, (centre, spread) = angles(objective.target), np.eye(len(point)), objective.box
    if not circular.any():
        return point
    for axis in axes[circular]:
        here, aside = (objective(point + turn * axis)[1] @ axis for turn in (0, np.pi / 2))
        if abs(turn := np.arctan2(-here, aside)) > 0.5:
            point = better(point + turn * axis)
    back = np.clip(point, centre - 1.5 * spread, centre + 1.5 * spread) - point
    for axis in axes[~circular & (abs(back) > spread / 4)]:
        point = better(point + back * axis)
    return point
