"""The steps of a fit, in order."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpyro.distributions import Distribution

from movezoo import cautions, evidence, grouping, resuming, teamwork, tree
from movezoo.assembly import assemble, provenance
from movezoo.catalogue import Model
from movezoo.identity import Identity, identify
from movezoo.inference import clusters, passes
from movezoo.inference.estimate import Estimate
from movezoo.inference.target import Target
from movezoo.inference.team import Team
from movezoo.inference.windows import MANY
from movezoo.inputs import data_for, time_unit
from movezoo.methods import check_method, resolved, run_method, stored_draws
from movezoo.models.parts.errors import InputError
from movezoo.parameters import name_parameters, named_path, prior_texts
from movezoo.result import Fit
from movezoo.settings import bind, check_seed

type Priors = Mapping[str, Distribution | str]


@dataclass(frozen=True)
class Job:
    """All that the user chose apart from the data, as `fit` describes it.

    Attributes:
        options: of the method. Those that are None take its defaults.
        checkpoint: the file to save in and go on from, for a method that can.
        team: the processes that share the work. Rank 0 calls `run`, and the others `assist`.
    """

    model: Model
    settings: Mapping[str, Any]
    priors: Priors | None
    method: str | None
    options: Mapping[str, Any]
    seed: int
    cluster: str | None
    predictive: int
    checkpoint: Path | None = None
    team: Team | None = None

    @jax.enable_x64()
    def run(self, source: Any, reading: dict[str, Any]) -> Fit:
        began = time.perf_counter()
        method, options = self._checked()
        data = data_for(self.model, source, **reading)
        target = bind(self.model, data, self.settings, self.priors)
        cautions.refuse_unfit_data(target)
        codes = grouping.clusters_of(data, self.cluster) if self.cluster else None
        if self.checkpoint:
            identity = self._identity(target, method, options)
            options["checkpoint"] = resuming.opened(self.checkpoint, identity)
        if self.team:
            teamwork.lead(self.team, target, self._identity(target, method, options))

        estimate, more = run_method(method, target, self.seed, options), {}
        if codes is not None:
            estimate = _clustered(estimate, codes)
            more["constant_data"] = xr.Dataset({"cluster": ("observation", codes)})
        target, draws = estimate.target, stored_draws(estimate, options)
        parameters = name_parameters(estimate, draws.shape[:2], time_unit(data))
        summary: dict[str, Any] = provenance(self.model, target) | {
            "method": method,
            "seed": int(self.seed),
            "converged": estimate.converged,
            "warnings": estimate.warnings + cautions.about_priors(parameters.table),
            "priors": prior_texts(target),
            "inference": estimate.record | {"chains": len(draws), "draws": draws.shape[1]},
            "cluster": self.cluster,
        }
        if estimate.sampled or estimate.sequences is not None:
            verdict = evidence.verdict(estimate, parameters)
            more["diagnostics"] = verdict.details
            summary["converged"] = verdict.converged and (estimate.sampled or estimate.converged)
            summary["warnings"] = verdict.warnings + summary["warnings"]
            summary["inference"] |= verdict.record
        if estimate.path:
            more["path"] = named_path(target, *estimate.path)
        # Terms for each draw take two passes for each parameter, so large fits wait to be asked.
        if len(estimate.point) and (target.rows <= MANY or estimate.sampled or "draws" in options):
            more |= evidence.likelihood(estimate, draws)
        if self.predictive:
            observed = tree.observed_data(target)
            more |= evidence.predictions(target, draws, self.predictive, self.seed, observed)
        return assemble(target, estimate.point, parameters, summary, began, more)

    @jax.enable_x64()
    def assist(self, source: Any, reading: dict[str, Any]) -> None:
        assert self.team
        method, options = self._checked()
        # Mapping keeps the arrays that a model reads, and lets the table go.
        data = jax.tree.map(lambda x: x, data_for(self.model, source, **reading))
        target = bind(self.model, data, self.settings, self.priors)
        teamwork.follow(self.team, target, self._identity(target, method, options))

    def _checked(self) -> tuple[str, dict[str, Any]]:
        options = {name: value for name, value in self.options.items() if value is not None}
        method = check_method(self.method, options | {"predictive": self.predictive})
        check_seed(self.seed)
        return method, options

    def _identity(self, target: Target, method: str, options: Mapping[str, Any]) -> Identity:
        choices = {"method": method, "seed": self.seed} | resolved(method, options)
        choices |= {"cluster": self.cluster, "predictive": self.predictive}
        return identify(self.model, target, {f"--{name}": each for name, each in choices.items()})


def _clustered(estimate: Estimate, codes: np.ndarray) -> Estimate:
    scored = passes.terms(estimate.target, estimate.point) != 0
    if len(scored) > len(codes):
        raise InputError("--cluster needs a model whose every term belongs to one row of the data.")
    return clusters.widen(estimate, grouping.numbered(codes, scored))
