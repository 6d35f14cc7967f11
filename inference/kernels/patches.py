"""Metropolis-Hastings moves on many short patches of a sequence at once.

Where runs are independent, conditioning on a switch's row and its two states makes the rows before
and after it independent. Each round holds ("pins") every switch with probability `PIN`. A patch is
the rows between pins or the ends of bursts. Each patch then makes one move, accepted on its own
rows alone, so a move costs the same on any length of track. The pins are an auxiliary variable:
given them, each unpinned switch multiplies the density by 1 - `PIN`.

If the emission carries across switches, nothing is pinned and each burst is one patch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.kernels.posterior import Posterior

PIN = 0.25
ROUNDS = 30
"""Moves of each patch in one step."""


class Spans(NamedTuple):
    """A partition of the rows into runs or patches. Arrays are padded with empty spans."""

    begins: Bool[Array, "row"]
    of: Int[Array, "row"]  # the span that holds each row
    edges: Int[Array, "row+1"]  # span i runs from edges[i] to just before edges[i + 1]

    @classmethod
    def at(cls, begins: Array) -> "Spans":
        """The spans that start wherever the (row,) mask `begins` is true."""
        rows = jnp.arange(len(begins))
        of = jnp.cumsum(begins) - 1
        return cls(begins, of, jnp.full(len(rows) + 1, len(rows)).at[of].min(rows))

    def total(self, by_row: Array) -> Array:
        """Sum (row,) values within each span."""
        return jnp.zeros(len(by_row)).at[self.of].add(by_row)

    def within(self, outer: "Spans") -> tuple[Array, Array]:
        """For each span of `outer`, the first of these spans in it and their number."""
        first = jnp.append(self.of, self.of[-1] + 1)[outer.edges]
        return first[:-1], jnp.diff(first)


class Proposal(NamedTuple):
    """A new sequence, with one move in each patch."""

    states: Int[Array, "row"]
    log_hastings: Float[Array, "patch"]  # log q(old | new) - log q(new | old); -inf if invalid
    move: Int[Array, "patch"] | int  # an index into the kernel's names for its moves


type Propose = Callable[[Array, Array, Spans, Spans], Proposal]
"""(key, states, runs, patches) -> a proposal."""


def pick(uniform: Array, count: Array | int) -> Array:
    """Turn a uniform draw into an integer from 0 to `count` - 1."""
    return (uniform * count).astype(int)


def patchwise(
    name: str, moves: tuple[str, ...], proposers: Callable[[Posterior], Sequence[Propose]]
) -> Kernel:
    """A kernel whose rounds use these proposers in turn. Each must be able to undo its moves."""

    def step(key: Array, states: Array, posterior: Posterior) -> tuple[Array, Counts]:
        opens, branches = posterior.clock.opens, proposers(posterior)
        pin = 0.0 if posterior.carries else PIN

        def switches(states: Array) -> Array:
            return (states != jnp.roll(states, 1)) & ~opens

        def one_round(now: tuple[Array, Array], turn: tuple[Array, Array]) -> tuple:
            (states, terms), (number, keys) = now, turn
            pinned = switches(states) & (jax.random.uniform(keys[0], states.shape) < pin)
            runs, patches = Spans.at(opens | switches(states)), Spans.at(opens | pinned)
            new, log_hastings, move = lax.switch(
                number % len(branches), branches, keys[1], states, runs, patches
            )
            changed = new != states
            unpins = patches.total(changed & (pinned | jnp.roll(pinned, -1))) > 0
            sound = ~unpins & (log_hastings > -jnp.inf) & (patches.total(changed) > 0)
            new = jnp.where(sound[patches.of], new, states)

            # A pinned row's term depends only on the run that ends there, in the patch before.
            owner, new_terms = patches.of - pinned, posterior.terms(new)
            loosened = switches(new).astype(int) - switches(states)
            gain = log_hastings.at[owner].add(new_terms - terms + np.log1p(-pin) * loosened)
            accepted = sound & (-jax.random.exponential(keys[2], gain.shape) < gain)
            tried = (move == jnp.arange(len(moves))[:, None]) & (jnp.diff(patches.edges) > 0)
            states = jnp.where(accepted[patches.of], new, states)
            terms = jnp.where(accepted[owner], new_terms, terms)
            return (states, terms), jnp.stack([tried & accepted, tried], axis=1).sum(axis=-1)

        turns = jnp.arange(ROUNDS), jax.random.split(key, (ROUNDS, 3))
        counts: Array
        (states, _), counts = lax.scan(one_round, (states, posterior.terms(states)), turns)
        return states, {name: (yes, n) for name, (yes, n) in zip(moves, counts.sum(0), strict=True)}

    return Kernel(name, step)
