"""Default priors for the integrated Ornstein-Uhlenbeck movement model."""

from typing import Any

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Distribution, LogNormal, Normal

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.location_error import location_error
from movezoo.models.parts.emissions.wild_fixes import has_wild_fixes
from movezoo.models.parts.unobserved import observed_rows

_ANYWHERE = 1e6  # metres
_REDRAW = Derived(None, labels="redraw", memory={"velocity": "redraw"})


def movement(
    tracks: Tracks,
    states: int,
    velocity: str = "auto",
    errors: str = "auto",
    error_by: str = "argos",
    mean_velocity: bool = False,
) -> IntegratedOU:
    """Sample `tau` and `sigma` for each state and one `error`, and record `speed`.

    Each prior is centred on the tracks' own scales and spans several orders of magnitude.

    Args:
        tracks: the data.
        states: the number of states.
        velocity: "reset", "redraw" or "carry". The default is "reset", but "redraw" if errors are
            heavy or stated for each fix, or if some rows hold no fix, as a bout cannot then start
            afresh from one fix.
        errors: "heavy" makes a `wild_share` of the fixes err by a further `wild_error`, and
            "normal" does not. "auto" is heavy if a test finds outliers and velocity is not reset.
        error_by: "argos" gives fixes their Argos ellipse or class, or their own standard
            deviations. With "hdop", "pdop" or "accuracy", that column also scales the other fixes'
            error. "none" treats all alike.
        mean_velocity: whether each state has a `drift`, east and north.
    """
    interval, distance, _ = tracks.scales
    with numpyro.plate("state", states):
        with about("min", example=(8.0, 20.0)):
            tau = numpyro.sample("tau", LogNormal(jnp.log(2 * interval), 2.0))
        with about("m/sqrt(min)", example=(4.0, 100.0)):
            sigma = numpyro.sample("sigma", LogNormal(jnp.log(distance / interval**0.5), 3.0))
    error = LogNormal(jnp.log(distance / 5), 3.0)
    return integrated_ou(tracks, tau, sigma, error, velocity, errors, error_by, mean_velocity)


def integrated_ou(
    tracks: Tracks,
    tau: Array,
    sigma: Array,
    error_prior: Distribution,
    velocity: str,
    errors: str,
    error_by: str,
    mean_velocity: bool,
) -> IntegratedOU:
    """Complete `movement` given each state's `tau` and `sigma`: sample the drift and the errors."""
    (interval, distance, rounding), states, drift = tracks.scales, jnp.shape(tau)[-1], None
    if mean_velocity:
        notes = about("m/min", terms=("east", "north"), example=(0.0, 20.0))
        with numpyro.plate("state", states), notes:
            prior = Normal(jnp.zeros(2), 10 * distance / interval).to_event(1)
            drift = numpyro.sample("drift", prior)
    if errors == "auto":
        errors = "heavy" if velocity != "reset" and has_wild_fixes(tracks) else "normal"
    error, stated = location_error(tracks, error_prior, errors, error_by)
    observed = observed_rows(tracks)
    if velocity == "auto":
        velocity = "reset"
        if stated or errors == "heavy" or observed is not None:
            velocity = derive(tracks, "velocity", _without_reset, _REDRAW).labels
    if observed is not None:  # before a burst's first fix, the animal could be anywhere
        unknown = tracks.clock.opens & ~observed
        error["error"] = jnp.where(unknown[:, None], _ANYWHERE, error["error"])
    part = IntegratedOU(
        tau, sigma, velocity=velocity, rounding=rounding, drift=drift, observed=observed, **error
    )
    with numpyro.plate("state", states), about("m/min"):
        numpyro.deterministic("speed", part.speed)
    return part


def _without_reset(_: Data, memory: dict[str, Any] | None) -> Derived:
    """Choose "redraw", or "carry" for a stored fit that has no record of this choice."""
    return Derived(None, labels="carry") if memory == {} else _REDRAW
