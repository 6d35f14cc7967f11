"""Chapter 6 of Campioni (2024): when a group moves as one."""

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogNormal, Normal, TransformedDistribution, constraints
from numpyro.distributions.transforms import AffineTransform

from movezoo.models.parts.chains.bouts import bouts
from movezoo.models.parts.data import Order
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.censored import CensoredLogNormal
from movezoo.models.parts.emissions.group_size import size_effect
from movezoo.models.parts.emissions.switching import Switching

# A least sigma keeps the likelihood bounded when values repeat.
_ABOVE_LEAST = AffineTransform(0.01, 1.0, domain=constraints.positive)


def order_hsmm(
    order: Order,
    states: int = 2,
    dwell: str = "gamma",
    shared_dwell: bool = False,
    shortest_bout: float = 0.0,
) -> None:
    """A group's lognormal order parameter, whose states switch as a semi-Markov chain."""
    with numpyro.plate("state", states):
        with about("log(m/min)", example=(0.0, 2.3)):
            mu = numpyro.sample("mu", Normal(jnp.log(order.scales.spread[0]), 3.0))
        with about("log(m/min)", example=(0.8, 0.5)):
            sigma = numpyro.sample("sigma", TransformedDistribution(LogNormal(), _ABOVE_LEAST))
    emission = CensoredLogNormal(
        mu + size_effect(order, states), sigma, least=order.scales.rounding[0]
    )
    z = numpyro.sample("states", bouts(order, states, dwell, shared_dwell, shortest_bout))
    numpyro.sample("phi", Switching(z, emission, order.clock), obs=order.values[:, 0])
