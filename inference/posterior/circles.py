"""The entries of the flat vector that are angles, and mean the same a whole turn on."""

from dataclasses import replace

import numpy as np

from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.target import Target
from movezoo.models.parts.circular import wrapped


def angles(target: Target) -> np.ndarray:
    """(free,) whether each entry is one."""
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
    """With every draw within half a turn of the point, so that their quantiles mean something."""
    if not (circular := angles(estimate.target)).any():
        return estimate
    near = estimate.point + wrapped(estimate.draws - estimate.point)
    return replace(estimate, draws=np.where(circular, near, estimate.draws))


def facing(objective: Objective, point: np.ndarray) -> np.ndarray:
    """The point with each angle in turn set to its best direction, if that is far off.

    A climb that starts facing away shrinks the angle's concentration to nothing, and then has no
    slope left to turn or regrow by. The objective is near a sine wave in the angle, so two slopes a
    quarter of a turn apart give its phase, however faint it is. Entries that have strayed far from
    the prior are then brought back, where that is a gain.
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
