"""Where the random effects of a pooled model lie in the flat vector of parameters.

The log likelihood is a sum over groups. Each term depends on the shared parameters and on its own
group's effects, but not on the effects' standard deviations ("spreads"). So one pass over the data
can perturb an effect in every group at once, which keeps finite differences cheap.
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

    shared: np.ndarray  # (shared,) the population's parameters
    spreads: np.ndarray  # the effects' standard deviations, apart from any that are fixed
    own: np.ndarray  # (group, effect) the random effects


def _pairs(sites: dict[str, Site]) -> list[tuple[Site, Site]]:
    """A (standard deviations, effects) pair of sites for each site of free random effects."""
    roles = ([s for s in sites.values() if s.role == role] for role in (SPREAD, OFFSET))
    return [(spread, offset) for spread, offset in zip(*roles, strict=True) if offset.free]


def layout_of(target: Target) -> Layout | None:
    """The layout of the target's random effects, or None if it has none to estimate."""
    if not (structure := target.structure).pooled:
        return None
    pairs = _pairs(structure.sites)
    index, count = np.arange(structure.free), len(target.data.derived[GROUPS].labels)
    own = np.vstack([index[offset.free].reshape(-1, count) for _, offset in pairs]).T
    spreads = np.hstack([index[spread.free or slice(0)] for spread, _ in pairs])
    return Layout(np.setdiff1d(index, np.r_[own.ravel(), spreads]), spreads, own)


def population_size(target: Target) -> int:
    """The number of free parameters, not counting the random effects."""
    layout = layout_of(target)
    return target.structure.free - (layout.own.size if layout else 0)


def spreads_in(run: Run) -> Array:
    """(effect,) the standard deviation of each random effect."""
    return jnp.hstack([run.values[spread.name].ravel() for spread, _ in _pairs(run.sites)])


def group_of_rows(target: Target) -> np.ndarray:
    """(row,) the index of each row's group."""
    return target.data.derived[GROUPS].rows


def steps_in_groups(target: Target) -> np.ndarray:
    """(group,) the number of scored steps in each group."""
    groups = target.data.derived[GROUPS]
    return np.bincount(groups.rows, target.data.clock.step > 0, len(groups.labels))
