"""The virtual-state kernel: propose from a Markov chain with an extra state that copies the old.

In the virtual state, a row keeps its current state. Many paths of the chain give the same proposal,
since a row that keeps its state may have been copied or not. A forward pass over those two choices
sums them, which gives the Hastings ratio.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.kernels.patches import Proposal, Propose, Spans, patchwise
from movezoo.inference.kernels.posterior import Posterior

MOVES = ("virtual",)
STRAY = 0.3
"""The chance that a real state leads to another and not to the virtual one, and the virtual
state's rate of ending as a share of theirs."""


def _matrices(posterior: Posterior) -> Float[Array, "row old new"]:
    """The proposal's transition matrices, with real states numbered from the one being copied.

    All real states end at one rate, so one generator serves whichever state is copied.
    """
    count, (step, opens) = posterior.states, posterior.clock
    minutes = step.sum() * np.append(0.0, np.geomspace(1e-8, 1.0, 200))
    bout = jnp.trapezoid(posterior.hidden.chain.bout_survival(minutes).mean(axis=1), minutes)
    gap = jnp.where(jnp.roll(step, 1) > 0, (jnp.roll(step, 1) + step) / 2, 0.0)

    generator = np.zeros((count + 1, count + 1))
    generator[:count, :count] = STRAY / (count - 1)
    generator[:count, count], generator[count, 0] = 1 - STRAY, STRAY
    np.fill_diagonal(generator, [-1] * count + [-STRAY])
    rates, modes = np.linalg.eig(generator)
    parts = np.einsum("ik,kj->kij", modes, np.linalg.inv(modes))
    exponential = jnp.tensordot(jnp.exp(gap[:, None] / bout * rates), parts, 1).real
    initial = np.append(np.full(count, STRAY / count), 1 - STRAY)
    return jnp.where(opens[:, None, None], initial, jnp.maximum(exponential, 0.0))


def propose(
    matrices: Array, opens: Array, key: Array, states: Array, _: Spans, patches: Spans
) -> Proposal:
    """Run the chain through every patch. At a pin it starts in the virtual state."""
    virtual, rows = matrices.shape[-1] - 1, jnp.arange(len(states))
    pinned = patches.begins & ~opens

    def turned(state: Array, by: Array) -> Array:
        return jnp.where(state == virtual, virtual, (state + by) % virtual)

    def log_chance(old: Array, new: Array) -> Array:
        either = jnp.stack([new, jnp.full_like(new, virtual)], axis=1)
        before, now = (turned(x, -old[:, None]) for x in (jnp.roll(either, 1, axis=0), either))
        ways = matrices[rows[:, None, None], before[..., None], now[:, None]]
        ways = jnp.where(pinned[:, None, None], np.array([0.0, 1.0]), ways)
        ways *= jnp.stack([jnp.ones(len(new)), new == old], axis=1)[:, None]

        def forward(shares: Array, ways: Array) -> tuple[Array, Array]:
            reached = shares[0] * ways[0] + shares[1] * ways[1]
            total = reached[0] + reached[1]
            return jnp.where(total > 0, reached / total, 0.5), total

        return patches.total(jnp.log(lax.scan(forward, jnp.full(2, 0.5), ways)[1]))

    def move(at: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        matrix, copied, pinned, uniform = row
        drawn = (jnp.cumsum(matrix[turned(at, -copied), :-1]) <= uniform).sum()
        at = jnp.where(pinned, virtual, turned(drawn, copied))
        return at, jnp.where(at == virtual, copied, at)

    uniforms = jax.random.uniform(key, rows.shape)
    new: Array = lax.scan(move, rows[0], (matrices, states, pinned, uniforms))[1]
    back, forth = jax.vmap(log_chance)(jnp.stack([new, states]), jnp.stack([states, new]))
    return Proposal(new, back - forth, 0)


def proposers(posterior: Posterior) -> list[Propose]:
    """The kernel's one move."""
    return [partial(propose, _matrices(posterior), posterior.clock.opens)]


virtual = patchwise("virtual", MOVES, proposers)
