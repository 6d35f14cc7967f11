"""The virtual state: propose from a Markov chain with one more state, which copies the sequence.

Many paths of that chain give the same proposal, since a row that keeps its state may have been
copied or not. A forward pass over those two choices sums them, which gives the Hastings ratio.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.kernels.patches import Proposal, Propose, Spans, patchwise
from movezoo.inference.kernels.posterior import Posterior
from movezoo.models.parts.markov import ContinuousMarkovChain

MOVES = ("virtual",)
STRAY = 0.3
"""The chance that a real state leads to another, not to the virtual one. The virtual state ends
at this share of the rate of the state that it copies."""


def _matrices(posterior: Posterior) -> Float[Array, "copied row old new"]:
    """The chain's moves into each row, for each state that might be copied there."""
    count, clock = posterior.states, posterior.clock
    minutes = clock.step.sum() * np.append(0.0, np.geomspace(1e-8, 1.0, 200))
    mean = jnp.trapezoid(posterior.hidden.chain.bout_survival(minutes), minutes, axis=0)
    real = np.c_[STRAY * (1 - np.eye(count)) / (count - 1), np.full(count, 1 - STRAY)]
    rows, initial = jnp.arange(len(clock.step)), np.append(np.full(count, STRAY / count), 1 - STRAY)

    def copying(state: Array) -> Array:
        leads_to = jnp.vstack([real, jax.nn.one_hot(state, count + 1)])
        law = ContinuousMarkovChain(jnp.append(mean, mean[state] / STRAY), leads_to, clock).law()
        stay = jnp.exp(-law.first_hazard(rows))[..., None]
        matrix = stay * np.eye(count + 1) + (1 - stay) * jnp.exp(law.destination(rows))
        return jnp.where(clock.opens[:, None, None], initial, matrix)

    return jax.vmap(copying)(jnp.arange(count))


def propose(
    matrices: Array, opens: Array, key: Array, states: Array, _: Spans, patches: Spans
) -> Proposal:
    """Run the chain through every patch. At a pin it starts in the virtual state."""
    virtual, rows = len(matrices), jnp.arange(len(states))
    pinned = (patches.begins & ~opens)[:, None, None]

    def moves(copied: Array) -> Array:
        return jnp.where(pinned, np.eye(virtual + 1)[virtual], matrices[copied, rows])

    def log_chance(old: Array, new: Array) -> Array:
        either = jnp.stack([new, jnp.full_like(new, virtual)], axis=1)
        ways = moves(old)[rows[:, None, None], jnp.roll(either, 1, 0)[..., None], either[:, None]]
        ways *= jnp.stack([jnp.ones(len(new)), new == old], axis=1)[:, None]

        def forward(shares: Array, ways: Array) -> tuple[Array, Array]:
            reached = shares[0] * ways[0] + shares[1] * ways[1]
            total = reached[0] + reached[1]
            return jnp.where(total > 0, reached / total, 0.5), total

        return patches.total(jnp.log(lax.scan(forward, jnp.full(2, 0.5), ways)[1]))

    below = jnp.cumsum(moves(states), axis=-1)[..., :-1]
    following = (below <= jax.random.uniform(key, (len(rows), 1, 1))).sum(axis=-1)
    path: Array = lax.scan(lambda at, row: (row[at], row[at]), rows[0], following)[1]
    new = jnp.where(path == virtual, states, path)
    back, forth = jax.vmap(log_chance)(jnp.stack([new, states]), jnp.stack([states, new]))
    return Proposal(new, back - forth, 0)


def proposers(posterior: Posterior) -> list[Propose]:
    return [partial(propose, _matrices(posterior), posterior.clock.opens)]


virtual = patchwise("virtual", MOVES, proposers)
