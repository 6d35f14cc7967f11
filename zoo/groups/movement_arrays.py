"""The fitted movement as plain arrays, from which paths can be smoothed with no model code."""

from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array

from movezoo.inference.decoding import ParameterDraws
from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU, Process
from movezoo.models.parts.places.attraction import AttractedOU


@interpreted
def _process(target: Target, point: Array) -> Process:
    hidden = target.run(point).hidden
    assert hidden and hidden.recursive
    return hidden.recursive.site.emission.process(hidden.chain.states)


def movement(target: Target, point: np.ndarray, best: np.ndarray) -> xr.Dataset:
    """The group `movement`, which is empty if no emission is an `IntegratedOU`, or there are modes.

    An error that depends on the state is that of the `best` sequence, which counts from 0.
    """
    hidden = target.structure.hidden
    if not (hidden and hidden.recursive) or hidden.chain.modes > 1:
        return xr.Dataset()
    emission = hidden.recursive.site.emission
    # The smoother knows no attraction.
    if not isinstance(emission, IntegratedOU) or isinstance(emission, AttractedOU):
        return xr.Dataset()
    tau, sigma, drift, error, _ = jax.device_get(_process(target, point))

    def of_fixes(x: np.ndarray) -> np.ndarray:
        if (x == x[:1]).all():
            return x[0]
        return np.take_along_axis(x, best[None], axis=0)[0]

    variance = of_fixes(error.variance)
    ee, en, nn = map(of_fixes, error.ellipse) if error.ellipse else np.zeros(3)
    entries = np.broadcast_arrays(ee + variance, en, nn + variance)
    variables = {
        "tau": _by_row(tau.T, "state"),
        "sigma": _by_row(sigma.T, "state"),
        "error_covariance": _by_row(np.transpose(entries), "entry"),
    }
    labels: dict[str, Any] = {
        "state": 1 + np.arange(len(tau)),
        "entry": ["east-east", "east-north", "north-north"],
    }
    if drift:
        variables["drift"] = _by_row(np.transpose(drift), "state", "axis")
        labels["axis"] = ["east", "north"]
    if error.wild_share is not None:
        variables["wild_variance"] = _by_row(of_fixes(error.wild_variance))
        variables["wild_share"] = _by_row(of_fixes(error.wild_share))
    carries = hidden.recursive.site.emission.velocity == "carry"
    return xr.Dataset(variables, labels, {"carries": int(carries)})


def at_parameter_draws(parameter_draws: ParameterDraws | None, best: np.ndarray) -> xr.Dataset:
    """The group `movement_draws`: as `movement`, with a `sample` axis over the parameter draws."""
    each = [movement(*draw, best) for draw in parameter_draws.draws] if parameter_draws else []
    return xr.concat(each, "sample") if each and each[0] else xr.Dataset()


def _by_row(values: np.ndarray, *dims: str) -> tuple:
    """An xarray variable with an `observation` axis, or with none if one row applies to all."""
    return (dims, values[0]) if len(values) == 1 else (("observation", *dims), values)
