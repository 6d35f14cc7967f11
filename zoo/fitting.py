"""Fit a model."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import pandas as pd
from numpyro.distributions import Distribution

from movezoo import cautions
from movezoo.assembly import assemble, provenance
from movezoo.catalogue import Model, find_method, find_model
from movezoo.inputs import data_for, time_unit
from movezoo.messages import showing
from movezoo.parameters import name_parameters, prior_table, prior_texts
from movezoo.result import Fit
from movezoo.settings import bind, check_seed

type Priors = Mapping[str, Distribution | str]


def fit(
    model: str | Callable[..., Any],
    data: Any,
    *,
    method: str | None = None,
    seed: int = 0,
    priors: Priors | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Estimate a model's parameters and decode its states. No starting values are needed.

    Args:
        model: a catalogue name, a NumPyro function, or "path/to/file.py:function".
        data: what `read_tracks` or `read_series` returns, or anything that they read.
        method: "laplace" by default; `list_models` gives the others.
        seed: the same seed gives the same result.
        priors: replacements by name, as NumPyro distributions or text such as "Normal(50, 5)".
        progress: whether to say on standard error what is being done.
        settings: the model's options, such as `states=3`, and parameters to fix, as `error=10`.

    Raises:
        InputError: if the data, the model or a setting cannot be used.
    """
    with showing(progress):
        return Job(find_model(model), settings, priors, method, seed).run(data, {})


def priors(
    model: str | Callable[..., Any], data: Any, *, priors: Priors | None = None, **settings: Any
) -> pd.DataFrame:
    """The priors that `fit` would use with these arguments, with medians and central 95% ranges."""
    return prior_listing(find_model(model), data, {}, settings, priors)


def prior_listing(
    model: Model, source: Any, reading: dict[str, Any], settings: Mapping, priors: Priors | None
) -> pd.DataFrame:
    with jax.enable_x64():
        data = data_for(model, source, **reading)
        return prior_table(bind(model, data, settings, priors), time_unit(data))


@dataclass(frozen=True)
class Job:
    """All that the user chose, apart from the data."""

    model: Model
    settings: Mapping[str, Any]
    priors: Priors | None
    method: str | None
    seed: int

    def run(self, source: Any, reading: dict[str, Any]) -> Fit:
        began = time.perf_counter()
        method, backend = find_method(self.method)
        check_seed(self.seed)
        with jax.enable_x64():
            data = data_for(self.model, source, **reading)
            target = bind(self.model, data, self.settings, self.priors)
            cautions.refuse_unfit_data(target)
            estimate = backend(target, self.seed)
            parameters = name_parameters(estimate, time_unit(data))
            summary = provenance(self.model, estimate.target) | {
                "method": method,
                "seed": int(self.seed),
                "converged": estimate.converged,
                "warnings": estimate.warnings + cautions.about_priors(parameters.table),
                "priors": prior_texts(target),
                "inference": estimate.record,
            }
            return assemble(estimate.target, estimate.point, parameters, summary, began)
