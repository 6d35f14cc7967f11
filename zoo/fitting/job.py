"""The steps of a fit, in order."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpyro.distributions import Distribution

from movezoo.binding import trial_fits
from movezoo.binding.bind import bind, check_seed
from movezoo.binding.inputs import data_for, time_unit
from movezoo.catalogue import Model
from movezoo.cautions import of_estimates, of_states
from movezoo.fitting import dependence, distributed, imputation, methods, resuming
from movezoo.fitting.identity import Identity, identify
from movezoo.gaps.stored import by_fix
from movezoo.groups import (
    agreement,
    arviz_groups,
    data_groups,
    decoding_draws,
    effects,
    emulation,
    nonparametric,
    simulator_summary,
)
from movezoo.groups.finish import assemble, provenance
from movezoo.groups.parameters import name_parameters, named_path, prior_table, prior_texts
from movezoo.inference.decoding import States, Variants
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.processes import Team
from movezoo.inference.execution.windows import MANY
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError
from movezoo.paths.regular import RegularPaths
from movezoo.results import grouping
from movezoo.results.fit import Fit

type Priors = Mapping[str, Distribution | str]
_OURS = "labels", "particles"  # settings that are the job's, since a model may use either name


@dataclass(frozen=True)
class Job:
    """All that the user chose apart from the data, as `fit` describes it.

    Attributes:
        options: of the method. Those that are None take its defaults.
        checkpoint: the file to save in and go on from, for a method that can.
        insisting: the flag or keyword, if any, that makes it an error if the method cannot.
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
    insisting: str | None = None
    team: Team | None = None

    @jax.enable_x64()
    def run(self, source: Any, reading: dict[str, Any]) -> Fit:
        began = time.perf_counter()
        self._checked(None)
        paths = source if isinstance(source, RegularPaths) else None
        if paths and (self.insisting or self.team):
            raise InputError("A fit over paths takes no checkpoint and runs in one process.")
        data = data_for(self.model, paths.tracks[0] if paths else source, **reading)
        target = self._bound(data, as_given=bool(paths))
        method, options = self._checked(target)
        named = dependence.named(self.cluster, data)
        if conjugate := bool(target.structure.conjugates):
            nonparametric.refuse_unfit(target, named, self.predictive)
        else:
            of_states.refuse_unfit_data(target)
        column = self._own("labels")
        labels = None if column is None else agreement.labels_in(target, column)
        simulator_summary.refuse_unfit_data(target, named)
        cluster = dependence.chosen(self.cluster, target)
        codes = grouping.clusters_of(target.data, named) if named else None
        if self.checkpoint and not paths and methods.saves_checkpoints(method):
            identity = self._identity(target, method, options)
            options["checkpoint"] = resuming.opened(self.checkpoint, identity)
        if self.team:
            distributed.lead(self.team, target, self._identity(target, method, options))

        def estimated(target: Target) -> Estimate:
            found = emulation.onto_ridge(methods.run_method(method, target, self.seed, options))
            return dependence.allowed_for(found, cluster)

        if paths:
            others = [self._bound(each, as_given=True) for each in paths.tracks[1:]]
            estimate, states = imputation.over_paths([target, *others], estimated, self.seed)
        else:
            estimate, states = estimated(target), None
        target, draws = estimate.target, methods.stored_draws(estimate, options)
        summary: dict[str, Any] = provenance(self.model, target) | {
            "method": method,
            "seed": int(self.seed),
            "converged": estimate.converged,
            "warnings": list(estimate.warnings),
            "notes": list(estimate.notes),
            "priors": prior_texts(target),
            "inference": estimate.record | {"chains": len(draws), "draws": draws.shape[1]},
            "cluster": cluster,
            **({"paths": paths.record} if paths else {}),
        }
        if conjugate:
            fit = nonparametric.finish(estimate, summary, began)
        else:
            fit = self._finish(estimate, draws, summary, began, codes, states)
        fit = by_fix(fit, target.data)
        if labels is not None:
            agreement.add_to(fit.tree, labels)
        return fit

    def _finish(
        self,
        estimate: Estimate,
        draws: np.ndarray,
        summary: dict[str, Any],
        began: float,
        codes: np.ndarray | None,
        states: States | None,
    ) -> Fit:
        """Name the parameters, judge the draws and decode the states, unless they are given."""
        target, more = estimate.target, dict[str, xr.Dataset]()
        if codes is not None:
            more["constant_data"] = xr.Dataset({"cluster": ("observation", codes)})
        parameters = name_parameters(estimate, draws.shape[:2], time_unit(target.data))
        summary["warnings"] += of_estimates.about_priors(parameters.table, summary["method"])
        if estimate.sampled or estimate.sequences is not None:
            chains = parameters  # which are judged as they were drawn, before any widening
            if estimate.sampled and estimate.plain:
                chains = name_parameters(estimate.plain, draws.shape[:2], time_unit(target.data))
            verdict = arviz_groups.verdict(estimate, chains)
            more["diagnostics"] = verdict.details
            summary["converged"] = arviz_groups.converged(estimate, verdict)
            summary["warnings"] = verdict.warnings + summary["warnings"]
            summary["inference"] |= verdict.record
        if estimate.emulation:
            more["emulator"] = emulation.describe(estimate)
            summary["inference"] |= emulation.spending(estimate)
        summary["notes"] += of_estimates.notes_on(parameters.table)
        if estimate.sampled:
            summary["warnings"] += of_states.about_edges(target, parameters)
        if simulator_summary.site_of(target.structure):
            more["dynamics"], doubts = simulator_summary.portray(
                target, emulation.best_draw(estimate)
            )
            summary["warnings"][:0] = doubts  # unsuitable data are the cause of the other warnings
            summary["unreliable"] = "the model does not suit these data" if doubts else None
        if estimate.path:
            more["path"] = named_path(target, *estimate.path)
        # Terms for each draw take two passes for each parameter, so large fits wait to be asked.
        asked = estimate.sampled or self.options.get("draws") or codes is not None
        if len(estimate.point) and (target.rows <= MANY or asked) and "paths" not in summary:
            more |= arviz_groups.likelihood(estimate, draws)
        if self.predictive:
            observed = data_groups.observed_data(target)
            more |= arviz_groups.predictions(target, draws, self.predictive, self.seed, observed)
        # With no prior, the draws of an estimate that lies on a boundary reach absurd values.
        likely = estimate.point[None] if summary["method"] == "mle" else np.concatenate(draws)
        variants = Variants()
        if states is None:
            variants, more[decoding_draws.GROUP] = decoding_draws.of_estimate(
                estimate, summary["method"], self.seed
            )
        fit = assemble(
            target, estimate.point, parameters, summary, began, more, likely, states, variants
        )
        effects.add_to(fit.tree, estimate)
        return fit

    @jax.enable_x64()
    def assist(self, source: Any, reading: dict[str, Any]) -> None:
        assert self.team
        self._checked(None)
        target = self._bound(data_for(self.model, source, **reading))
        # Mapping keeps the arrays that a model reads, and lets the table go.
        target = replace(target, data=jax.tree.map(lambda x: x, target.data))
        distributed.follow(self.team, target, self._identity(target, *self._checked(target)))

    @jax.enable_x64()
    def prior_listing(self, source: Any, reading: dict[str, Any]) -> pd.DataFrame:
        """The priors that `run` would use."""
        source = source.tracks[0] if isinstance(source, RegularPaths) else source
        data = data_for(self.model, source, **reading)
        return prior_table(self._bound(data, trial=False), time_unit(data))

    def _own(self, name: str) -> Any:
        """One of `_OURS`, unless the model has an option of that name."""
        return None if name in self.model.defaults else self.settings.get(name)

    def _bound(self, data: Any, as_given: bool = False, trial: bool = True) -> Target:
        ours = {name for name in _OURS if self._own(name) is not None}
        settings = {name: value for name, value in self.settings.items() if name not in ours}
        if as_given:
            return bind(self.model, data, settings, self.priors)
        return trial_fits.bound(
            self.model, data, settings, self.priors, self.seed if trial else None
        )

    def _checked(self, target: Target | None) -> tuple[str, dict[str, Any]]:
        """The method and its options. A default depends on the target, so it waits for the data."""
        check_seed(self.seed)
        options = {name: value for name, value in self.options.items() if value is not None}
        if (particles := self._own("particles")) is not None:
            options["particles"] = int(particles) if str(particles).isdecimal() else particles
        if method := self.method or (methods.default_method(target) if target else ""):
            methods.check_method(method, options | {"predictive": self.predictive})
            if self.insisting and not methods.saves_checkpoints(method):
                raise InputError(
                    f"{self.insisting} is for {methods.taking('checkpoint')}, not {method}. Give "
                    "the method of the unfinished run, or leave it out."
                )
        return method, options

    def _identity(self, target: Target, method: str, options: Mapping[str, Any]) -> Identity:
        choices = {"method": method, "seed": self.seed} | methods.resolved(method, options)
        choices |= {"cluster": self.cluster, "predictive": self.predictive}
        return identify(self.model, target, {f"--{name}": each for name, each in choices.items()})
