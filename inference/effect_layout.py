"""Where a pooled model's individual effects lie in the flat vector.

The likelihood is a sum over groups. Each term depends on the shared parameters and on its own
group's effects, and not on their spreads. So one pass can nudge an effect of every group at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.structure import Site
from movezoo.inference.target import Run, Target
from movezoo.models.parts.handlers.pooling import GROUPS, OFFSET, SPREAD


class Layout(NamedTuple):
    """Indices into the flat vector."""

    shared: np.ndarray  # (shared,)
    spreads: np.ndarray  # of those that are not fixed
    own: np.ndarray  # (group, effect)


def _pairs(sites: dict[str, Site]) -> list[tuple[Site, Site]]:
    """Each site of free effects, after that of their spreads."""
    roles = ([s for s in sites.values() if s.role == role] for role in (SPREAD, OFFSET))
    return [(spread, offset) for spread, offset in zip(*roles, strict=True) if offset.free]


def layout_of(target: Target) -> Layout | None:
    """None if the target has no effects to estimate."""
    if not (structure := target.structure).pooled:
        return None
    pairs = _pairs(structure.sites)
    index, count = np.arange(structure.free), len(target.data.derived[GROUPS].labels)
    own = np.vstack([index[offset.free].reshape(-1, count) for _, offset in pairs]).T
    spreads = np.hstack([index[spread.free or slice(0)] for spread, _ in pairs])
    return Layout(np.setdiff1d(index, np.r_[own.ravel(), spreads]), spreads, own)


def population_size(target: Target) -> int:
    """How many parameters are free, apart from the effects."""
    layout = layout_of(target)
    return target.structure.free - (layout.own.size if layout else 0)


def spreads_in(run: Run) -> Array:
    """(effect,) the standard deviation of each."""
    return jnp.hstack([run.values[spread.name].ravel() for spread, _ in _pairs(run.sites)])


def group_of_rows(target: Target) -> np.ndarray:
    return target.data.derived[GROUPS].rows


def steps_in_groups(target: Target) -> np.ndarray:
    groups = target.data.derived[GROUPS]
    return np.bincount(groups.rows, target.data.clock.step > 0, len(groups.labels))
