"""Rebuild the fitted movement process (integrated OU) from a stored fit."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from movezoo.inference.smoothing.tracks import Movement
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.errors import InputError
from movezoo.results.view import FitView


def has_movement(fit: FitView) -> bool:
    """Whether `movement_of` can give the process of this fit of tracks."""
    return fit.summary["options"].get("modes", 1) == 1 and bool(_process(fit))


def movement_of(fit: FitView) -> Movement:
    """The fit's `Movement`, whose arrays have a row for each observation.

    Arrays that are the same in every row are broadcast views.
    """
    summary = fit.summary
    tracks = (summary["data"] or {}).get("kind") == "tracks"
    if tracks and not summary["locations"]:
        raise InputError(
            "This fit was saved without locations, so it holds no path. Use a copy that has them, "
            "or give it its fixes again with 'movezoo decode'."
        )
    if summary["options"].get("modes", 1) > 1:
        raise InputError("A fit with modes gives no path. Fit hsmm-iou or cthmm without modes.")
    if not (fitted := _process(fit) if tracks else None):
        raise InputError(
            f"{summary['model']} does not say how an animal moves between fixes in a form that can "
            "be smoothed, so it gives no path. Fit hsmm-iou or cthmm to tracks, or your own model "
            "with IntegratedOU inside Switching."
        )
    xy = _positions(fit)
    assert xy is not None
    decoded = fit.tree["decoded"].dataset if "decoded" in fit.tree else xr.Dataset()
    sizes = {"observation": len(xy), "state": decoded.sizes.get("state", 1), "axis": 2, "entry": 3}

    def each(group: Any, name: str, *dims: str, absent: float = 0.0) -> np.ndarray:
        variable = group[name].variable if name in group else xr.Variable((), absent)
        return variable.set_dims({dim: sizes[dim] for dim in ("observation", *dims)}).values

    sampled = decoded["sampled_states"].values.T - 1 if decoded else np.zeros((len(xy), 1), np.int8)

    def parameters(group: xr.Dataset) -> dict[str, Any]:
        return {
            "tau": each(group, "tau", "state"),
            "sigma": each(group, "sigma", "state"),
            "drift": each(group, "drift", "state", "axis"),
            "error": each(group, "error_covariance", "entry"),
            "wild_variance": each(group, "wild_variance"),
            "wild_share": each(group, "wild_share"),
        }

    movement = Movement(
        xy=xy,
        step=fit.tree["constant_data"].dataset["step"].values,
        sequences=sampled,
        wild=each(decoded, "wild"),
        observed=each(fit.tree["constant_data"].dataset, "observed", absent=True),
        carries=bool(fitted.attrs["carries"]),
        **parameters(fitted),
    )
    if "movement_draws" not in fit.tree:
        return movement
    draws = fit.tree["movement_draws"].to_dataset()
    samples = (parameters(draws.isel(sample=k)) for k in range(draws.sizes["sample"]))
    return replace(movement, parameter_draws=tuple(replace(movement, **own) for own in samples))


def _process(fit: FitView) -> xr.Dataset | None:
    """The fit's `movement` group, or an equivalent built from the estimates, or None.

    An equivalent is built only if the estimates are known to describe an integrated OU process.
    """
    if "movement" in fit.tree:
        return fit.tree["movement"].to_dataset()
    summary, estimate = fit.summary, fit.tree["estimate"].to_dataset()
    if not {"tau", "sigma", "error"} <= set(estimate):
        return None
    rounding = summary["scales"].get("rounding", 0.0)
    if not summary["states"]:
        matching = (each for each in (rounding, 0.0) if _is_integrated_ou(fit, each))
        if (rounding := next(matching, None)) is None:
            return None
    elif summary["own_model"] or summary["model"] not in ("cthmm", "hsmm-iou"):
        return None
    variance = float(estimate["error"]) ** 2 + rounding**2
    return xr.Dataset(
        {name: estimate[name] for name in ("tau", "sigma")}
        | {"error_covariance": ("entry", [variance, 0.0, variance])},
        attrs={"carries": summary["options"].get("velocity") == "carry"},
    )


def _is_integrated_ou(fit: FitView, rounding: float) -> bool:
    """Whether a single integrated OU process at the estimates reproduces the fit's likelihood.

    The names of the parameters alone do not show that the user's model is such a process.
    """
    values = [fit.tree["estimate"].dataset[name].values for name in ("tau", "sigma", "error")]
    if (xy := _positions(fit)) is None or any(value.ndim for value in values):
        return False
    step = fit.tree["constant_data"]["step"].values
    with jax.enable_x64():
        tau, sigma, error = map(jnp.asarray, values)
        process = IntegratedOU(tau, sigma, error, Clock(step, step == 0), rounding=rounding)
        found = float(process.log_prob(jnp.asarray(xy)))
    return math.isclose(found, fit.summary["log_likelihood"], rel_tol=1e-8)


def _positions(fit: FitView) -> np.ndarray | None:
    observed = fit.tree["observed_data"].dataset.data_vars
    planar = [name for name in observed if observed[name].dims == ("observation", "axis")]
    return observed["position" if "position" in planar else planar[0]].values if planar else None
