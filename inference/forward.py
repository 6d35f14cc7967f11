"""The exact filter: a forward pass over (state, row at which the run began), in logs.

Rows go in blocks. A block's hazards are computed together, and again for the gradient, so the
sequential loop is small and memory does not grow with cells times rows. The last cell holds a
burst's first run. A burst's opening is a switch that every run must take.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference import kalman, memoryless
from movezoo.inference.cells import Cutoffs, Shuffle, beginnings, by_cell, shuffle
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chain import NEVER, Law, log_leave, safe_log
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.markov import Memoryless

BLOCK = 256


class Moves(NamedTuple):
    """The chain's moves into a row, as log probabilities."""

    shuffle: Shuffle
    leave: Array  # (state, cell)
    go_on: Array  # (state, cell)
    goes_to: Array  # (new state, old state)
    born_in: Array  # (cell,) whether a new run enters there


class Seen(NamedTuple):
    """What the filter met at a row. Weights are logs."""

    retired: Array  # the cell given up
    merging: Array  # (state, 2, 2) own and inherited weight of that cell's two neighbours
    leaving: Array  # (state, cell) runs that ended before the row
    arriving: Array  # (new state, old state)
    predicted: Array  # (state, cell) before the row's observation
    filtered: Array  # (state, cell) after it
    scores: Array  # (state, age) from the emission with memory
    quantiles: Array  # (2, state, age) likewise


@jax.custom_jvp
def log_sum(x: Array) -> Array:
    """`logsumexp` over the last axis for finite `x`, with the leanest derivative."""
    top = x.max(axis=-1)
    return top + jnp.log(jnp.exp(x - top[..., None]).sum(axis=-1))


@log_sum.defjvp
def _log_sum_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    top = primals[0].max(axis=-1, keepdims=True)
    weights = jnp.exp(primals[0] - top)
    total = weights.sum(axis=-1, keepdims=True)
    return (top + jnp.log(total))[..., 0], (weights / total * tangents[0]).sum(axis=-1)


def in_effect(cutoffs: Cutoffs, hidden: Hidden) -> Cutoffs:
    """The cut-offs less whatever this model has no use for."""
    memory = cutoffs.memory if hidden.recursive and hidden.chain.states > 1 else 1
    if hidden.chain.ages and hidden.chain.states > 1:
        detail = max(cutoffs.detail, memory)
        return Cutoffs(max(cutoffs.depth, detail), detail, memory)
    return Cutoffs(max(memory, 2), max(memory, 2), memory)


def log_likelihood(
    hidden: Hidden,
    cutoffs: Cutoffs,
    evidence: Array | float = 0.0,
    smoothing: Array | bool = False,
    run_in: Array | int = 0,
) -> Array:
    """The log density of the observations, given the first `run_in` rows, which fill whole blocks.

    With `smoothing`, its gradient for `evidence` is each state's probability given all the data.
    """
    if isinstance(hidden.chain, Memoryless) and not hidden.recursive:
        return memoryless.log_likelihood(hidden, evidence, run_in)
    blocks = forward(hidden, cutoffs, evidence, smoothing=smoothing)[0]
    return jnp.where(BLOCK * jnp.arange(len(blocks)) < run_in, 0.0, blocks).sum()


def forward(
    hidden: Hidden,
    cutoffs: Cutoffs,
    evidence: Float[Array, "row state"] | float = 0.0,
    watch: Callable[[Array, Seen], Any] | None = None,
    best: Array | None = None,
    smoothing: Array | bool = False,
) -> tuple[Array, Any]:
    """Run the filter.

    Args:
        hidden: the chain and its observations.
        cutoffs: the short cuts to take.
        evidence: log weights added to each row's states.
        watch: given a block's first row and what its rows met, picks arrays to return.
        best: if true, keep the best sequence's weight in place of the sum.
        smoothing: if true, the gradient takes the emissions' scores as given.

    Returns:
        Each block's log density given those before it, and what `watch` picked. That ends in at
        least one row of padding, each of which opens a burst, and is 0 in blocks with no step.
    """
    cutoffs, law, states = in_effect(cutoffs, hidden), hidden.chain.law(), hidden.chain.states
    length, cells = len(hidden.chain.clock.step), sum(cutoffs.levels) + 1
    padding = BLOCK - length % BLOCK

    def blocks(x: Array, fill: Any = 0) -> Array:
        padded = jnp.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1), constant_values=fill)
        return padded.reshape(-1, BLOCK, *x.shape[1:])

    step, opens = hidden.chain.clock
    start = jnp.cumsum(step) - step
    evidence, part, moves = jnp.broadcast_to(evidence, (length, states)), None, None
    for site, value in hidden.streams.values():
        if site.remembers:
            part = site.emission.over(states)
            moves = blocks(part.moves(value, site.clock))
        else:
            evidence += jnp.maximum(site.scores(value), NEVER)
    add = log_sum if best is None else lambda x: jnp.where(best, x.max(axis=-1), log_sum(x))

    def row(carry: tuple, inputs: tuple) -> tuple:
        (weight, beliefs), (chain, evidence, kalman_inputs) = carry, inputs
        moved, retired, shares = chain.shuffle
        take = partial(lax.dynamic_slice_in_dim, axis=1, allow_negative_indices=False)
        put = partial(lax.dynamic_update_slice_in_dim, axis=1, allow_negative_indices=False)
        younger = jnp.pad(weight[:, :-1], ((0, 0), (1, 0)), constant_values=NEVER)
        inherited, weight = take(weight, retired, 1) + shares, jnp.where(moved, younger, weight)
        merging = take(weight, retired, 2), inherited
        merged = jnp.logaddexp(*merging) if best is None else add(jnp.dstack(merging))
        weight = put(weight, merged, retired)

        leaving = weight + chain.leave
        arriving = add(leaving) + chain.goes_to
        predicted = jnp.where(chain.born_in, add(arriving)[:, None], weight + chain.go_on)

        scores, quantiles = jnp.zeros((states, 1)), jnp.zeros((2, states, 1))
        if part is not None:
            ways = leaving + chain.goes_to[..., None]
            ways = jnp.where(smoothing, lax.stop_gradient(ways), ways)
            beliefs, scores, quantiles = kalman.advance(part, beliefs, ways, *kalman_inputs)
        weight = predicted + by_cell(scores + evidence[:, None], cells)
        seen = retired, jnp.dstack(merging), leaving, arriving, predicted, weight, scores, quantiles
        return (weight, beliefs), Seen(*seen) if watch else None

    @jax.jit  # so that it is traced once
    def block(carry: tuple, inputs: tuple) -> tuple:
        first, clock, anchored, evidence, moves = inputs
        rows = jnp.minimum(first + jnp.arange(BLOCK, dtype=jnp.int32), length - 1)
        chain = _moves(law, rows, clock.opens, shuffle(rows, start, cutoffs), cutoffs, best)
        kalman_inputs = None
        if part is not None:
            motion = jax.tree.map(lambda x: x.T[..., None], part.motion(clock.step))
            kalman_inputs = motion, moves, anchored, clock.opens
        seen: Seen
        (weight, beliefs), seen = lax.scan(row, carry, (chain, evidence, kalman_inputs))
        total = add(weight.ravel())
        return (weight - total, beliefs), (total, watch(first, seen) if watch else None)

    def skip(carry: tuple, inputs: tuple) -> tuple:
        return carry, jax.tree.map(jnp.zeros_like, block.eval_shape(carry, inputs)[1])

    def visit(carry: tuple, inputs: tuple) -> tuple:
        # Skipping empty blocks makes padding free, and lets one compiled pass serve any subsample.
        run = jax.checkpoint(block, prevent_cse=False)
        return lax.cond(inputs[0], run, skip, carry, inputs[1:])

    weight = jnp.full((states, cells), NEVER).at[0, -1].set(0.0)
    beliefs = None if part is None else part.start(part.motion(jnp.zeros(cutoffs.memory)))
    held = blocks((step > 0) | ~jnp.roll(opens, -1))
    needed = (held | jnp.roll(held, 1)).any(axis=1)  # the row after a burst picks its last state
    firsts = jnp.arange(0, length + padding, BLOCK, dtype=jnp.int32)
    clock = Clock(blocks(step), blocks(opens, True))
    inputs = needed, firsts, clock, blocks(jnp.roll(opens, 1)), blocks(evidence), moves
    totals: Array
    picked: Any
    totals, picked = lax.scan(visit, (weight, beliefs), inputs)[1]
    return totals, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), picked)


def _moves(
    law: Law, rows: Array, opens: Array, cells: Shuffle, cutoffs: Cutoffs, best: Array | None
) -> Moves:
    """The chain's moves into each of a block's rows."""
    span = jnp.concatenate([rows[:1] - 1, rows])
    moved = jnp.concatenate([cells.moved[:1], cells.moved])[..., None]

    def earlier(now: Array) -> Array:
        before = jnp.roll(now, 1, axis=0)
        return jnp.where(moved, jnp.pad(before[:, :-1], ((0, 0), (1, 0), (0, 0))), before)

    hazard = law.hazard(span, jnp.maximum(beginnings(span, cutoffs), 0), earlier)[1:]
    hazard = jnp.broadcast_to(hazard, (*cells.moved.shape, hazard.shape[-1]))
    hazard = jnp.concatenate([hazard, law.first_hazard(rows)[:, None]], axis=1)
    hazard = lax.optimization_barrier(hazard.swapaxes(1, 2))

    shares, last, opens = cells.shares, hazard.shape[-1] - 1, opens[:, None, None]
    if best is not None:  # one sequence cannot be shared: it joins the nearer cell
        shares = jnp.where(best, jax.nn.one_hot(shares.argmax(axis=1), 2), shares)
    return Moves(
        Shuffle(jnp.pad(cells.moved, ((0, 0), (0, 1))), cells.retired, safe_log(shares)),
        jnp.where(opens, 0.0, log_leave(hazard)),
        jnp.where(opens, NEVER, -hazard),
        jnp.where(opens, law.initial[:, None], law.destination(rows).swapaxes(1, 2)),
        np.arange(last + 1) == jnp.where(opens, last, 0),
    )
