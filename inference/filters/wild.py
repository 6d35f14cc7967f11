"""Posterior probabilities of wild fixes (outliers), from the gradient of the log likelihood.

The derivative with respect to a fix's prior log odds of being wild equals its posterior probability
less its prior probability.
"""

import copy

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from movezoo.inference.hidden import Hidden


def prior_chance(hidden: Hidden | None) -> Array | None:
    """The prior probability that a fix is wild: the emission's `wild_share`, if it has one."""
    return hidden.recursive.site.emission.wild_share if hidden and hidden.recursive else None


def with_log_odds_shift(hidden: Hidden, doubt: Float[Array, "row"]) -> Hidden:
    """`hidden` with each fix's prior log odds of being wild raised by `doubt`, to first order."""
    share, streams = prior_chance(hidden), dict(hidden.streams)
    for name, stream in hidden.streams.items():
        if stream.site.remembers and share is not None:
            site = copy.copy(stream.site)
            raised = share + share * (1 - share) * doubt[:, None]
            site.emission = site.emission.replaced(wild_share=raised)
            streams[name] = stream._replace(site=site)
    return hidden._replace(streams=streams)


def chance(share: Array, slope: Float[Array, "row"], states: Float[Array, "row state"]) -> Array:
    """(row,) each fix's probability of being wild, given all the data.

    `share` is the prior probability, `slope` the log likelihood's gradient with respect to the
    `doubt` of `with_log_odds_shift`, and `states` the smoothed state probabilities.
    """
    share = jnp.atleast_2d(share)
    expected = share[:, 0] if share.shape[1] == 1 else (share * states).sum(axis=1)
    return (expected + slope).clip(0.0, 1.0)
