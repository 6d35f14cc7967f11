"""A model in the forms that other libraries' inference takes: `marginalise` and `log_density`."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import jax

from movezoo.binding import trial_fits
from movezoo.binding.bind import check_seed
from movezoo.binding.inputs import data_for
from movezoo.binding.refusals import refuse_unfit_data
from movezoo.catalogue import METHODS, find_model
from movezoo.fitting.job import Priors
from movezoo.inference.density import LogDensity
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.optimise import hierarchy
from movezoo.inference.sum_out import ACCURATE, sum_out
from movezoo.models.parts.errors import InputError


def marginalise(
    model: str | Callable[..., Any], *, cutoffs: Mapping[str, int] | None = None
) -> Callable[..., Any]:
    """An ordinary NumPyro model with the same arguments, and the hidden states summed out.

    NumPyro's `MCMC`, `SVI` and autoguides run on it as it is. The chain and its `Switching` sites
    become one factor, named after the chain's site.

    Args:
        model: a catalogue name, a NumPyro function, or "path/to/file.py:function".
        cutoffs: the `depth`, `detail` and `memory` of a semi-Markov or Kalman filter, in rows. The
            default is 1,024, 24 and 16. The filter of a plain hidden Markov model is exact.
    """
    function, given = find_model(model).function, ACCURATE._asdict() | dict(cutoffs or {})
    if len(given) > 3 or not all(isinstance(x, int) and x >= 2 for x in given.values()):
        raise InputError("cutoffs takes depth, detail and memory, as whole numbers from 2.")

    @wraps(function)
    def marginal(*arguments: Any, **options: Any) -> Any:
        with sum_out(cutoffs=Cutoffs(**given)):
            return function(*arguments, **options)

    return marginal


@jax.enable_x64()
def log_density(
    model: str | Callable[..., Any],
    data: Any,
    *,
    priors: Priors | None = None,
    seed: int = 0,
    **settings: Any,
) -> LogDensity:
    """The log posterior that `fit` explores, as a function of one unconstrained vector.

    It takes the arguments of `fit`, and first searches for the mode, which it also gives.
    """
    check_seed(seed)
    found = find_model(model)
    target = trial_fits.bound(found, data_for(found, data), settings, priors, seed)
    if reason := METHODS["laplace"]._replace(name="log_density").refuses(target.structure):
        raise InputError(reason)
    refuse_unfit_data(target)
    return LogDensity(hierarchy.with_latent_sites(target) if found.own else target, seed)
