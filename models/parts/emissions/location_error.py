"""Default priors for location error: GPS, Argos, stated standard deviations and outliers."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Beta, Distribution, LogNormal

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.fix_quality import CLASSES, SPREADS, Estimable, fix_quality
from movezoo.models.parts.emissions.stated_errors import stated_errors
from movezoo.models.parts.errors import InputError

GPS_ERROR = 30.0
"""Metres on each axis that are usual for the quick GPS fixes of a tag that also uses Argos."""
_OF_ARGOS = {"error": "argos_floor", "wild_error": "argos_wild_error"}


def location_error(
    tracks: Tracks, prior: Distribution, errors: str, error_by: str
) -> tuple[dict[str, Any], bool]:
    """Sample `error` from `prior`, and the other parameters of the error from their defaults.

    Returns the keyword arguments for `IntegratedOU`, and whether the fixes come with their own
    errors, from Argos or as stated standard deviations.
    """
    if errors not in ("normal", "heavy"):
        raise InputError(f"errors must be auto, normal or heavy, not {errors!r}.")
    (factor, axes, classes, argos), able = fix_quality(tracks, error_by)
    distance, found = tracks.scales.distance, {}

    def by_kind(name: str, prior: Any, of_gps: Any, unit: str, example: float) -> Any:
        """Sample a parameter. With both kinds of fix, `name` is for GPS, and Argos has its own."""
        with about(unit, example=(example, example)):
            if not able.both:
                return numpyro.sample(name, prior)
            gps = numpyro.sample(name, of_gps)
            return jnp.where(argos, numpyro.sample(_OF_ARGOS[name], prior), gps)

    error = by_kind("error", prior, LogNormal(jnp.log(GPS_ERROR), 1.0), "m", 5.0)
    if argos is not None and not able.both:
        error = jnp.where(argos, error, GPS_ERROR)  # too few GPS fixes to measure it
    found["error"] = error if factor is None else error * factor

    scale = jnp.ones(2)
    if able.ellipses:
        with about(terms=("major", "minor"), example=(1.0, 1.0)):
            scale = numpyro.sample("argos_scale", LogNormal(jnp.zeros(2), 1.0).to_event(1))
    if axes is not None:
        found["ellipses"] = (scale.reshape(-1, 2, 1) ** 2 * axes).sum(axis=1)

    stated, scaled = (None, False) if error_by == "none" else stated_errors(tracks)
    if stated is not None:
        with about(example=(1.0, 1.0)):
            times = numpyro.sample("sd_scale", LogNormal(0.0, 0.5)) if scaled else 1.0
        found["ellipses"] = found.get("ellipses", 0.0) + times**2 * stated

    spreads = _by_class(able)
    if classes is not None:
        added = jnp.take_along_axis(spreads, classes[:, None] % spreads.shape[1], axis=1)
        found["error"] = jnp.sqrt(found["error"] ** 2 + added**2)

    if errors == "heavy":
        prior, of_gps = (LogNormal(jnp.log(x), 2.0) for x in (3 * distance, 5 * GPS_ERROR))
        found["wild_error"] = by_kind("wild_error", prior, of_gps, "m", 200.0)
        with about(example=(0.03, 0.03)):
            found["wild_share"] = numpyro.sample("wild_share", Beta(1.5, 15.0))
    return found, able.argos or stated is not None


def _by_class(able: Estimable) -> Any:
    """(row or 1, class + 1) the standard deviation in metres that each Argos class adds on an axis.

    The last column is 0, for fixes with no class.
    """
    spreads = np.r_[np.where(np.arange(len(CLASSES)) > able.floor, SPREADS, 0.0), 0.0][None]
    if not able.classes:
        return spreads
    places = np.array([list(CLASSES).index(name) for name in able.classes])
    with about("m", terms=able.classes):
        own = numpyro.sample("argos_error", LogNormal(np.log(SPREADS[places]), 1.0).to_event(1))
    own = own.reshape(-1, len(places))
    return jnp.repeat(spreads, len(own), axis=0).at[:, places].set(own)
