"""The public functions `fit` and `priors`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from movezoo.catalogue import Method
from movezoo.fitting.job import Job, Priors
from movezoo.messages import showing
from movezoo.results.fit import Fit


def fit(
    model: str | Callable[..., Any],
    data: Any,
    *,
    method: Method | None = None,
    seed: int = 0,
    priors: Priors | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warm_up: int | None = None,
    target_accept: float | None = None,
    starts: int | None = None,
    init: Mapping[str, Any] | None = None,
    kernel: Any = None,
    guide: str | None = None,
    cluster: str | None = None,
    predictive: int | str = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Estimate a model's parameters and decode its states. No starting values are needed.

    Args:
        model: a catalogue name, a NumPyro function, or "path/to/file.py:function". For tracks,
            "auto" chooses a model and whatever its settings leave open.
        data: what `read_tracks`, `read_series` or `regular_paths` returns, or anything that the
            first two read.
        method: "laplace" by default, "surrogate" for a simulator, "gibbs" for a model that chooses
            its number of states, and "nuts" for a hierarchy of your own. `list_models` gives all.
            Your own is a function, a `Backend`, or "path/to/file.py:name".
        seed: the same seed gives the same result.
        priors: replacements by name, as NumPyro distributions or text such as "Normal(50, 5)".
        chains: 4 by default for a sampler, and 1 for the independent draws of an approximation.
        draws: in each chain. The default depends on the method.
        warm_up: the iterations of `nuts` or `gibbs` before the first draw.
        target_accept: the acceptance rate to which `nuts` or `gibbs` tunes its step.
        starts: how many the search for the mode tries. By default, until three agree.
        init: values for any of the parameters, by name, from which the first start climbs.
        kernel: how `mcem` and `gibbs` update the states: a name, or a `Kernel` of your own.
        guide: for `svi`: "full-rank" (the default), "low-rank", "diagonal" or "flow".
        cluster: "day" or a column, for intervals that allow for dependence within each cluster, or
            "none" for the model's own intervals. Tracks and dated series default to blocks chosen
            from the data.
        predictive: how many prior and posterior predictive data sets to draw, or "all" for one
            at each stored draw.
        checkpoint: a file in which a long method saves its progress. If the file exists, the fit
            resumes from it. It stays until you delete it.
        progress: whether to say on standard error what is being done.
        settings: the model's options, such as `states=3`, and parameters to fix, as `error=10`.
            Unless the model has options of these names, `labels` names a column against which
            the states are scored, and `particles` is the number that `smc` uses.

    Raises:
        InputError: if the data, the model or a setting cannot be used.
    """
    options = {"chains": chains, "draws": draws, "kernel": kernel, "guide": guide}
    options |= {"warm_up": warm_up, "target_accept": target_accept, "starts": starts, "init": init}
    job = Job.of(model, settings, priors, method, options, seed, cluster, predictive)
    if checkpoint is not None:
        job = replace(job, checkpoint=Path(checkpoint), checkpoint_required_by="checkpoint")
    with showing(progress):
        return job.run(data, {})


def priors(
    model: str | Callable[..., Any], data: Any, *, priors: Priors | None = None, **settings: Any
) -> pd.DataFrame:
    """The priors that `fit` would use with these arguments, with medians and central 95% ranges."""
    return Job.of(model, settings, priors, None, {}, 0, None, 0).prior_listing(data, {})
