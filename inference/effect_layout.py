"""Where the random effects of a pooled model lie in the flat vector of parameters.

The log likelihood is a sum over groups. Each term depends on the shared parameters and on its own
group's effects, but not on the effects' standard deviations ("spreads"). So one pass over the data
can perturb an effect in every group at once, which keeps finite differences cheap.

The penalised terms of a formula may reach any row, so with those all the effects form one group.
"""

import math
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


def _one_group(sites: dict[str, Site]) -> bool:
    return any(offset.runs for _, offset in _pairs(sites))


def effects_per_spread(sites: dict[str, Site]) -> np.ndarray:
    """For each standard deviation, how many successive effects of a group have it."""
    each = []
    for spread, offset in _pairs(sites):
        size = math.prod(spread.shape)
        runs = offset.runs or (math.prod(offset.shape) // size if _one_group(sites) else 1)
        each.append(np.resize(runs, size))
    return np.concatenate(each)


def has_group_effects(target: Target) -> bool:
    """Whether any random effects belong to animals or other groups, as those of a smooth do not."""
    pairs = _pairs(target.structure.sites)
    return any(not offset.runs or " | " in "".join(spread.terms) for spread, offset in pairs)


def layout_of(target: Target) -> Layout | None:
    """The layout of the target's random effects, or None if it has none to estimate."""
    if not (structure := target.structure).pooled:
        return None
    pairs = _pairs(structure.sites)
    index = np.arange(structure.free)
    count = 1 if _one_group(structure.sites) else len(target.data.derived[GROUPS].labels)
    own = np.vstack([index[offset.free].reshape(-1, count) for _, offset in pairs]).T
    spreads = np.hstack([index[spread.free or slice(0)] for spread, _ in pairs])
    return Layout(np.setdiff1d(index, np.r_[own.ravel(), spreads]), spreads, own)


def population_size(target: Target) -> int:
    """The number of free parameters, not counting the random effects."""
    layout = layout_of(target)
    return target.structure.free - (layout.own.size if layout else 0)


def spreads_in(run: Run) -> Array:
    """(effect,) the standard deviation of each random effect."""
    each = jnp.hstack([run.values[spread.name].ravel() for spread, _ in _pairs(run.sites)])
    counts = effects_per_spread(run.sites)
    return each[np.repeat(np.arange(len(counts)), counts)] if _one_group(run.sites) else each


def group_of_rows(target: Target) -> np.ndarray:
    """(row,) the index of each row's group."""
    if _one_group(target.structure.sites):
        return np.zeros(target.rows, int)
    return target.data.derived[GROUPS].rows


def steps_in_groups(target: Target) -> np.ndarray:
    """(group,) the number of scored steps in each group."""
    layout = layout_of(target)
    assert layout
    return np.bincount(group_of_rows(target), target.data.clock.step > 0, len(layout.own))
