"""Default priors for how long states last and what follows them."""

from collections.abc import Callable
from contextlib import nullcontext

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from numpyro.distributions.transforms import AffineTransform

from movezoo.models.parts.chain import Chain
from movezoo.models.parts.data import Data
from movezoo.models.parts.declare import about
from movezoo.models.parts.destinations import Destinations
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.markov import ContinuousMarkovChain, MarkovChain
from movezoo.models.parts.semi_markov import SemiMarkovChain

# Each family from its mean and shape, with the shape that examples use.
_SHAPED: dict[str, tuple[Callable[[Array, Array], dist.Distribution], float]] = {
    "gamma": (lambda mean, shape: dist.Gamma(shape, shape / mean), 4.0),
    "lognormal": (lambda mean, shape: dist.LogNormal(jnp.log(mean) - shape**2 / 2, shape), 0.5),
    "weibull": (lambda mean, k: dist.Weibull(mean * jnp.exp(-gammaln(1 + 1 / k)), k), 2.0),
}
_FAMILIES = (*_SHAPED, "exponential", "markov")


def bouts(
    data: Data,
    states: int,
    dwell: str = "gamma",
    shared_dwell: bool = False,
    shortest_bout: float = 0.0,
) -> Chain:
    """Sample `dwell_mean`, `dwell_shape` and `transition`, and return their chain.

    Args:
        data: the tracks or series.
        states: how many. With one there is nothing to sample.
        dwell: "gamma", "lognormal", "weibull", "exponential", or "markov" for a Markov chain.
        shared_dwell: whether one dwell distribution serves every state.
        shortest_bout: minutes that every bout lasts. `dwell_mean` includes them.
    """
    if dwell not in _FAMILIES:
        raise InputError(f"dwell must be one of {', '.join(_FAMILIES)}, not {dwell!r}.")
    if not 0 <= shortest_bout < np.inf:
        raise InputError(f"shortest_bout must be 0 or more minutes, not {shortest_bout}.")
    if dwell == "markov" and shortest_bout:
        raise InputError("A Markov chain has no shortest bout. Use dwell=exponential with it.")
    if states == 1:
        return MarkovChain(jnp.ones((1, 1)), data.clock)

    excess = dist.LogNormal(jnp.log(20 * data.scales.interval + shortest_bout), 2.0)
    shift = AffineTransform(shortest_bout, 1.0, domain=dist.constraints.positive)
    prior = dist.TransformedDistribution(excess, shift) if shortest_bout else excess
    with nullcontext() if shared_dwell else numpyro.plate("state", states):
        with about("min", example=(shortest_bout + 180.0, shortest_bout + 120.0)):
            mean = numpyro.sample("dwell_mean", prior) - shortest_bout
        if dwell in _SHAPED:
            family, example = _SHAPED[dwell]
            with about(example=(example, example)):
                length = family(mean, numpyro.sample("dwell_shape", dist.LogNormal(0.0, 1.5)))
        else:
            length = dist.Exponential(1 / mean)
    transition = numpyro.sample("transition", Destinations(states))
    if dwell == "markov":
        return ContinuousMarkovChain(mean, transition, data.clock)
    return SemiMarkovChain(length, transition, data.clock, shortest_bout)
