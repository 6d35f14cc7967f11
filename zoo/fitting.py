"""Fit a model."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import pandas as pd
from numpyro.distributions import Distribution

from movezoo import cautions
from movezoo.assembly import assemble, provenance
from movezoo.catalogue import find_method, find_model
from movezoo.inputs import data_for, time_unit
from movezoo.messages import showing
from movezoo.parameters import name_parameters, prior_table, prior_texts
from movezoo.result import Fit
from movezoo.settings import bind, check_seed


def fit(
    model: str | Callable[..., Any],
    data: Any,
    *,
    method: str | None = None,
    seed: int = 0,
    priors: Mapping[str, Distribution | str] | None = None,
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
    began, found = time.perf_counter(), find_model(model)
    method, backend = find_method(method)
    check_seed(seed)
    with showing(progress), jax.enable_x64():
        data = data_for(found, data)
        target = bind(found, data, settings, priors)
        cautions.refuse_unfit_data(target)
        estimate = backend(target, seed)
        parameters = name_parameters(estimate, time_unit(data))
        summary = provenance(found, estimate.target) | {
            "method": method,
            "seed": int(seed),
            "converged": estimate.converged,
            "warnings": estimate.warnings + cautions.about_priors(parameters.table),
            "priors": prior_texts(target),
            "inference": estimate.record,
        }
        return assemble(estimate.target, estimate.point, parameters, summary, began)


def priors(
    model: str | Callable[..., Any],
    data: Any,
    *,
    priors: Mapping[str, Distribution | str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The priors that `fit` would use with these arguments, with medians and central 95% ranges."""
    found = find_model(model)
    with jax.enable_x64():
        data = data_for(found, data)
        return prior_table(bind(found, data, settings, priors), time_unit(data))
