"""The test model in chapter 4 of Campioni (2024), with a mean for each state."""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal, Normal

from movezoo.models.parts.chains.bouts import bouts
from movezoo.models.parts.data import Series
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.switching import Switching


def gaussian_hsmm(
    series: Series,
    states: int = 2,
    dwell: str = "gamma",
    shared_dwell: bool = False,
    shortest_bout: float = 0.0,
) -> None:
    """Independent normal measurements whose states switch as a semi-Markov chain."""
    _, centre, spread, rounding = series.scales
    with numpyro.plate("state", states):
        with about(terms=series.columns, example=(0.0, 3.0 * (states - 1))):
            mu = numpyro.sample("mu", Normal(centre, 3 * spread).to_event(1))
        with about(terms=series.columns, example=(1.0, 1.5)):
            sigma = numpyro.sample("sigma", LogNormal(jnp.log(spread / 2), 2.0).to_event(1))
    # The rounding keeps the likelihood bounded when values repeat.
    emission = Normal(mu, jnp.hypot(sigma, rounding)).to_event(1)
    z = numpyro.sample("states", bouts(series, states, dwell, shared_dwell, shortest_bout))
    numpyro.sample("value", Switching(z, emission, series.clock), obs=series.values)
