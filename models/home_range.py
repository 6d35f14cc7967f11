"""Attraction to a centre, as in equation 4.2 of Campioni (2024), with correlated velocity.

    dx = v dt
    dv = -(v + (x - centre) / crossing_time[k]) / tau[k] dt + noise      in state k
    fix ~ Normal(x, error)

The noise is such that x, left in state k, would be normal with 95% of its mass in an ellipse of
`area[k]`. Each animal has its own parameters. With one state this is ctmm's OUF model.
"""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal, Normal

from movezoo.models.parts.chains.bouts import bouts
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.places.attraction import AREA_PER_VARIANCE
from movezoo.models.parts.places.residents import ranging, residents


def home_range(
    tracks: Tracks,
    states: int = 1,
    dwell: str = "markov",
    shortest_bout: float = 0.0,
    errors: str = "auto",
    error_by: str = "argos",
) -> None:
    """Each animal's home range: attraction to a centre, with correlated velocity and error."""
    ids, _, _, spread, crossing, _ = residents(tracks)  # rough values for each animal
    interval, zero = tracks.scales.interval, jnp.zeros(len(ids))

    def each(name: str, prior: LogNormal | Normal, unit: str, *example: float) -> jnp.ndarray:
        with about(unit, terms=ids, example=(example[0], example[-1])):
            return numpyro.sample(name, prior.to_event(1))

    with numpyro.plate("state", states):
        area = each("area", LogNormal(jnp.log(AREA_PER_VARIANCE * spread**2), 3.0), "m^2", 1e5, 2e7)
        crossing_time = each("crossing_time", LogNormal(jnp.log(crossing), 3.0), "min", 120, 300)
        tau = each("tau", LogNormal(zero + jnp.log(interval), 2.0), "min", 20, 50)
    if len(area) != states:
        raise InputError("home-range takes no modes. Leave them out, and give more states.")
    # The centre is measured from the mean of the animal's fixes.
    east, north = (each(f"centre_{x}", Normal(zero, 5 * spread), "m", 0) for x in ("east", "north"))
    wide, skew = (each(f"stretch_{x}", Normal(zero, 2.0), "", 0) for x in ("east", "northeast"))

    path = ranging(tracks, area, crossing_time, tau, (east, north), (wide, skew), errors, error_by)
    dwell = "exponential" if dwell == "markov" and shortest_bout else dwell
    z = numpyro.sample("states", bouts(tracks, states, dwell, shortest_bout=shortest_bout))
    numpyro.sample("position", Switching(z, path, tracks.clock), obs=tracks.xy)
