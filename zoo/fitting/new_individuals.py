"""Random effects for new individuals, when a pooled fit is used to decode other data.

A group that was in the fit keeps its effects. A new group's are estimated from its data, with the
population values and spreads fixed at the fit's.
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
    """A stored estimate, reindexed to the site's groups if it has any. New groups get NaN."""
    if site.role not in BY_GROUP or site.runs:
        return stored
    return stored.reindex({stored.dims[-1]: list(site.terms)})


def with_new_effects(
    target: Target, parameters: Parameters, summary: dict, seed: int
) -> tuple[Target, Parameters, dict[str, xr.Dataset], list[Caution]]:
    """Estimate the random effects of new groups, for a target whose parameters are all fixed.

    Returns:
        The target with those effects; the fit's parameters with these data's groups in place of its
        own; if any group is new, a `log_likelihood` group with the new effects integrated out; and
        warnings.
    """
    sites = [s for s in target.structure.sites.values() if s.role in BY_GROUP and not s.runs]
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
        more["log_likelihood"] = arviz_groups.at_estimate(
            target, _marginal_terms(target, costs * new)
        )
        warnings += [
            Caution("not_converged", "The new individuals' own values did not converge.")
        ] * (not estimate.converged)
    dims = [stored[name].dims[-1] for name in names]
    stored = stored.drop_dims(dims).assign(values)
    posterior = posterior.drop_dims(dims, errors="ignore")
    return target, Parameters(table.reset_index(drop=True), stored, posterior), more, warnings


def _marginal_terms(target: Target, costs: np.ndarray) -> np.ndarray:
    """Pointwise log likelihoods with each new group's effects integrated out.

    `costs` is (group,): how far the log likelihood at the fitted effects exceeds the marginal one.
    Each is subtracted in equal shares from that group's scored rows.
    """
    terms, group = passes.terms(target, np.zeros(0)).copy(), group_of_rows(target)
    scored = terms[: len(group)] != 0
    terms[: len(group)] -= scored * (costs / np.bincount(group, scored).clip(1))[group]
    return terms
