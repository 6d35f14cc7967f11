"""Metropolis correction of sampled state sequences when velocity carries across switches.

In such models the forward filter merges Gaussians, so its draws are approximate and serve only as
proposals. Where two draws begin the same state at the same row, and do so again later, they can
exchange the rows between without changing their joint probability under the filter. The exact
density along the sequence then decides whether the exchange is accepted.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from movezoo.inference.hidden import Hidden
from movezoo.models.parts.chains.base import run_starts

WINDOW = 256
"""Rows in one exchange. Its effect on the density is counted for one more window, as it decays."""


def correct(
    hidden: Hidden,
    current: Int[Array, "row"],
    proposal: Int[Array, "row"],
    scores: Float[Array, "row state age"],
    key: Array,
) -> Int[Array, "row"]:
    """One Metropolis sweep from `current`, given a fresh draw and the filter's log densities."""
    assert hidden.recursive
    (site, value), clock = hidden.recursive, hidden.chain.clock
    rows, moves = jnp.arange(len(current)), site.emission.moves(value, site.clock)
    keys = jax.random.split(key, 3)
    window = (rows + jax.random.randint(keys[2], (), 0, WINDOW)) // WINDOW
    # Bursts are independent, so each has windows of its own.
    patch = jnp.cumsum(clock.opens | (window != jnp.roll(window, 1)) | (rows == 0)) - 1

    def excess(states: Array) -> Array:
        began = run_starts(states, clock)
        age = jnp.where(clock.opens[began], scores.shape[-1], rows - began)
        used = scores[rows, states, jnp.minimum(age, scores.shape[-1] - 1)]
        return site.follow(states, moves).log_density - used

    def swap_alternate(current: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        parity, key = turn
        starts = (run_starts(current, clock) == rows) & (run_starts(proposal, clock) == rows)
        cut = clock.opens | (starts & (current == proposal))
        since = lax.cummax(jnp.where(cut, rows, 0))
        until = lax.cummin(jnp.where(jnp.roll(cut, -1), rows, rows[-1]), reverse=True)
        # A stretch belongs to the window in which it starts, and must end within half of the next.
        owner = patch[since]
        swapped = (owner % 2 == parity) & (patch[until] - owner <= (until - since < WINDOW // 2))
        trial = jnp.where(swapped, proposal, current)
        blamed = patch - (patch % 2 != parity)
        gain = jnp.zeros(len(rows) + 1).at[blamed].add(excess(trial) - excess(current))
        stands = -jax.random.exponential(key, gain.shape) < gain
        return jnp.where(stands[owner], trial, current), None

    return lax.scan(swap_alternate, current, (jnp.arange(2), keys[:2]))[0]
