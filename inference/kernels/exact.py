"""The exact kernel: a new sequence by forward filtering backward sampling at every step.

If the emission carries across switches, the draw is a proposal that `carry.correct` corrects.
"""

import jax
import jax.numpy as jnp
from jax import Array

from movezoo.inference.filters import carry
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.kernels.posterior import Posterior


def _step(key: Array, states: Array, posterior: Posterior) -> tuple[Array, Counts]:
    if not posterior.carries:
        return posterior.draw(key), {"filter": (1, 1)}
    keys = jax.random.split(key)
    drawn, scores = filter_for(posterior.hidden, posterior.cutoffs).sample(keys[0], 1)[:2]
    proposal = drawn[0].astype(int)
    after = carry.correct(posterior.hidden, states, proposal, scores, keys[1])
    return after, {"filter": (jnp.sum(after != states), jnp.sum(proposal != states))}


exact = Kernel("exact", _step)
