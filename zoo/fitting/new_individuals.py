"""A pooled fit's individual effects, carried over to other data.

A group that the fit knows keeps its effects. A new one gets its own, estimated from its data with
the population's values and spreads held at the fit's.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.binding.inputs import time_unit
from movezoo.binding.refusals import refuse_unfit_data
from movezoo.groups import arviz_groups
from movezoo.inference import passes
from movezoo.inference.effect_layout import group_of_rows, layout_of
from movezoo.inference.optimise import random_effects
from movezoo.inference.optimise.mode import objective_for
from movezoo.inference.structure import Site
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.handlers.pooling import BY_GROUP, GROUPS, OFFSET
from movezoo.results.individuals import of_individuals
from movezoo.results.parameters import Parameters, name_parameters

_KEY = ["parameter", "state", "term"]


def carried(site: Site, stored: xr.DataArray) -> xr.DataArray:
    """A stored estimate, for the site's groups if it has any. It is NaN for those that are new."""
    if site.role not in BY_GROUP:
        return stored
    return stored.reindex({stored.dims[-1]: list(site.terms)})


def with_new_effects(
    target: Target, parameters: Parameters, summary: dict, seed: int
) -> tuple[Target, Parameters, dict[str, xr.Dataset], list[Caution]]:
    """Give new groups their own effects, in a target that has everything fixed.

    Returns:
        The target, the fit's parameters with these groups for its own, a `log_likelihood` that is
        fair to score if any group is new, and warnings.
    """
    sites = [s for s in target.structure.sites.values() if s.role in BY_GROUP]
    if not sites:
        return target, parameters, {}, []
    table, stored, posterior = parameters
    names, offsets = [s.name for s in sites], [s for s in sites if s.role == OFFSET]
    values = {site.name: carried(site, stored[site.name]) for site in sites}
    new = np.isnan(values[names[0]].values.reshape(-1, len(target.data.derived[GROUPS].labels))[0])
    own = of_individuals(table, summary)
    here = pd.MultiIndex.from_frame(table[["parameter", "term"]]).isin(
        [(site.name, term) for site in sites for term in site.terms]
    )
    table, more, warnings = table[~own | here], {}, []
    if new.any():
        free = replace(target, fixed={k: v for k, v in target.fixed.items() if k not in names})
        refuse_unfit_data(free)
        layout, rng = layout_of(free), np.random.default_rng(seed)
        assert layout
        estimate, costs = random_effects.effects_alone(
            objective_for(free, use_prior=True), layout, rng
        )
        found = name_parameters(estimate, (1, 1), time_unit(target.data))
        values = {name: each.fillna(found.estimate[name]) for name, each in values.items()}
        known_first = pd.concat([table, found.table]).drop_duplicates(_KEY)
        table = found.table[_KEY].merge(known_first, "left", _KEY)
        target = replace(
            target, fixed=free.fixed | {s.name: values[s.name].values for s in offsets}
        )
        more["log_likelihood"] = arviz_groups.at_estimate(target, _charged(target, costs * new))
        warnings += [
            Caution("not_converged", "The new individuals' own values did not converge.")
        ] * (not estimate.converged)
    dims = [stored[name].dims[-1] for name in names]
    stored = stored.drop_dims(dims).assign(values)
    posterior = posterior.drop_dims(dims, errors="ignore")
    return target, Parameters(table.reset_index(drop=True), stored, posterior), more, warnings


def _charged(target: Target, costs: np.ndarray) -> np.ndarray:
    """Each term, less an even share of what its group's fitted effects have flattered it by."""
    terms, group = passes.terms(target, np.zeros(0)).copy(), group_of_rows(target)
    scored = terms[: len(group)] != 0
    terms[: len(group)] -= scored * (costs / np.bincount(group, scored).clip(1))[group]
    return terms
