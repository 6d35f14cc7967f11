"""Default priors for movement."""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.integrated_ou import IntegratedOU


def movement(tracks: Tracks, states: int, velocity: str = "reset") -> IntegratedOU:
    """Sample `tau` and `sigma` for each state and one `error`, and record `speed`.

    Each prior is centred on the tracks' own scales and spans several orders of magnitude.
    """
    interval, distance, rounding = tracks.scales
    with numpyro.plate("state", states):
        with about("min", example=(8.0, 20.0)):
            tau = numpyro.sample("tau", LogNormal(jnp.log(2 * interval), 2.0))
        with about("m/sqrt(min)", example=(4.0, 100.0)):
            sigma = numpyro.sample("sigma", LogNormal(jnp.log(distance / interval**0.5), 3.0))
    with about("m", example=(5.0, 5.0)):
        error = numpyro.sample("error", LogNormal(jnp.log(distance / 5), 3.0))
    part = IntegratedOU(tau, sigma, error, velocity=velocity, rounding=rounding)
    with numpyro.plate("state", states), about("m/min"):
        numpyro.deterministic("speed", part.speed)
    return part
