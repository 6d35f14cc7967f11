"""A fresh sequence from the filter at every step."""

import jax
import jax.numpy as jnp
from jax import Array

from movezoo.inference.filters import carry, decode
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.kernels.posterior import Posterior


def _step(key: Array, states: Array, posterior: Posterior) -> tuple[Array, Counts]:
    if not posterior.carries:
        return posterior.draw(key), {"filter": (1, 1)}
    keys = jax.random.split(key)
    drawn, scores = decode.sequences(posterior.hidden, posterior.cutoffs, keys[0], 1)
    proposal = drawn[0].astype(int)
    after = carry.correct(posterior.hidden, states, proposal, scores, keys[1])
    return after, {"filter": (jnp.sum(after != states), jnp.sum(proposal != states))}


exact = Kernel("exact", _step)
