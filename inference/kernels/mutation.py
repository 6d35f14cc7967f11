"""Reversible mutation: shift a switch, add runs inside a run, or remove runs.

Adding and removing undo each other. In a patch of n rows, with K states, m runs are added inside
a run of L rows with chance

    L / n  *  (m + 1)! / (L + 1)**(m + 1)  *  (K - 1)**-m

for the run, its m + 1 cuts and the new states. In a patch of k runs, m of them are removed with
chance w / 2k, where w of their two neighbours have the state that takes their place.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from movezoo.inference.kernels.patches import Proposal, Propose, Spans, patchwise, pick
from movezoo.inference.kernels.posterior import Posterior

MOVES = ("shift", "add", "remove")
NEAR = 3
"""Half of all shifts go at most this many rows, since informative data reject most longer ones."""


def propose(
    count: int, most: int, key: Array, states: Array, runs: Spans, patches: Spans
) -> Proposal:
    """Propose one move in each patch, among `count` states, that changes at most `most` runs."""
    label, edge, slots = states[runs.edges[:-1]], runs.edges, jnp.arange(most + 1)

    # Each move gives (cuts, paints, log Hastings ratio): a row that lies at or past j + 1 of the
    # cuts, but not past them all, takes the state paints[j].
    def one_patch(u: Array, top: Array, rows: Array, first: Array, k: Array) -> tuple:
        m = 1 + pick(u[1], most)

        def label_of(run: Array) -> Array:
            return jnp.where((first <= run) & (run < first + k), label[run], -1)

        def stroke(start: Array, stop: Array, state: Array) -> tuple[Array, Array]:
            return jnp.where(slots == 0, start, stop), jnp.full(most, state)

        def log_add(length: Array) -> Array:
            cuts = gammaln(slots + 2.0)[m] - (m + 1) * jnp.log(length + 1)
            return jnp.log(length / rows) + cuts - m * jnp.log(count - 1)

        def shift() -> tuple:
            run = first + 1 + pick(u[1], k - 1)
            low, old, high = edge[run - 1], edge[run], edge[run + 1]
            hop = pick(u[3], 2 * NEAR) - NEAR
            new = jnp.where(
                u[2] < 0.5, old + hop + (hop >= 0), low + 1 + pick(u[3], high - low - 1)
            )
            sound = (k > 1) & (low < new) & (new < high)
            edit = stroke(jnp.minimum(old, new), jnp.maximum(old, new), label[run - (new > old)])
            return *edit, jnp.where(sound, 0.0, -jnp.inf)

        def add() -> tuple:
            run = runs.of[top + pick(u[2], rows)]
            low, high = edge[run], edge[run + 1]
            cuts = low + pick(u[3 : 4 + most], high - low + 1)
            distinct = (
                (cuts[:, None] == cuts) & (slots[:, None] < slots) & (slots <= m)
            ).sum() == 0
            start, stop = jnp.where(slots <= m, cuts, high).min(), (cuts * (slots <= m)).max()
            paints = (label[run] + 1 + pick(u[4 + most :], count - 1)) % count
            sound = (
                distinct
                & ((paints[1:] != paints[:-1]) | (slots[1:-1] >= m)).all()
                & ((start > low) | (paints[0] != label_of(run - 1)))
                & ((stop < high) | (paints[m - 1] != label_of(run + 1)))
            )
            ways = (start > low).astype(int) + (stop < high)
            ratio = jnp.log(ways / (2 * (k + m + ways - 1))) - log_add(high - low)
            # Giving a whole run another state is a symmetric move.
            ratio = jnp.where((ways == 0) & (m == 1), 0.0, ratio)
            return jnp.where(slots <= m, cuts, stop), paints, jnp.where(sound, ratio, -jnp.inf)

        def remove() -> tuple:
            run = first + pick(u[2], k)
            before, after = label_of(run - 1), label_of(run + m)
            state = jnp.where(u[3] < 0.5, before, after)
            differ = ((label[run + slots] != state) | (slots >= m)).all()
            sound = (state >= 0) & (run + m <= first + k) & differ
            left, right = (before == state).astype(int), (after == state).astype(int)
            merged = edge[run + m + right] - edge[run - left]
            ratio = log_add(merged) - jnp.log((left + right) / (2 * k))
            return *stroke(edge[run], edge[run + m], state), jnp.where(sound, ratio, -jnp.inf)

        move = pick(u[0], len(MOVES))
        return *jax.lax.switch(move, [shift, add, remove]), move

    uniforms = jax.random.uniform(key, (len(states), 4 + 2 * most))
    cuts, paints, log_hastings, move = jax.vmap(one_patch)(
        uniforms, patches.edges[:-1], jnp.diff(patches.edges), *runs.within(patches)
    )
    passed = (cuts[patches.of] <= jnp.arange(len(states))[:, None]).sum(axis=1)
    new = jnp.where((passed > 0) & (passed <= most), paints[patches.of, passed - 1], states)
    return Proposal(new, log_hastings, move)


def one_run(posterior: Posterior) -> list[Propose]:
    """Moves that add or remove one run at a time."""
    return [partial(propose, posterior.states, 1)]


def many_runs(posterior: Posterior) -> list[Propose]:
    """Moves that add or remove up to one run fewer than there are states."""
    return [partial(propose, posterior.states, posterior.states - 1)]


mutation = patchwise("mutation", MOVES, one_run)
multi_mutation = patchwise("multi-mutation", MOVES, many_runs)
