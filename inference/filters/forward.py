"""The semi-Markov forward filter, over (state, row at which the run began), on the log scale.

Rows are processed in blocks. A block's hazards are computed together, and computed again for the
gradient, so the sequential loop is small and memory does not grow with cells times rows. The last
cell holds a burst's first run. The start of a burst is treated as a switch that every run must
take.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference.filters import kalman
from movezoo.inference.filters.cells import Cutoffs, Shuffle, beginnings, by_cell, shuffle
from movezoo.inference.filters.log_sums import log_dot, log_sum
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chains.base import NEVER, Law, safe_log

BLOCK = 256


class Moves(NamedTuple):
    """The chain's transition probabilities into a row."""

    shuffle: Shuffle
    leave: Array  # (state, cell) the chance that a run ends
    hazard: Array  # (state, cell) -log of the chance that it goes on
    goes_to: Array  # (new state, old state) log chances
    born_in: Array  # (cell,) whether a new run enters there


class FilterStep(NamedTuple):
    """The filter's intermediate results at one row. All weights are on the log scale."""

    retired: Array  # the cell that was dropped
    merging: Array  # (state, 2, 2) own and inherited weight of that cell's two neighbours
    leaving: Array  # (state, cell) runs that ended before the row
    arriving: Array  # (new state, old state) runs that begin at the row
    predicted: Array  # (state, cell) before the row's observation
    filtered: Array  # (state, cell) after it
    scores: Array  # (state, age) log densities of the emission with memory
    quantiles: Array  # (2, state, age) that emission's predictive CDF on each axis


def in_effect(cutoffs: Cutoffs, hidden: Hidden) -> Cutoffs:
    """The cut-offs that the filter really uses, reduced where this model does not need them."""
    memory = cutoffs.memory if hidden.recursive and hidden.chain.states > 1 else 1
    cells = memory + kalman.merges(hidden)  # merging needs the last filter's own weight
    if hidden.chain.ages and hidden.chain.states > 1:
        detail = max(cutoffs.detail, cells)
        return Cutoffs(max(cutoffs.depth, detail), detail, memory)
    return Cutoffs(max(cells, 2), max(cells, 2), memory)


def forward(
    hidden: Hidden,
    cutoffs: Cutoffs,
    evidence: Float[Array, "row state"] | float = 0.0,
    watch: Callable[[Array, FilterStep], Any] | None = None,
    best: Array | None = None,
    smoothing: Array | bool = False,
) -> tuple[Array, Any]:
    """Run the forward filter.

    Args:
        hidden: the chain and its observations.
        cutoffs: where to truncate.
        evidence: log weights added to each row's states.
        watch: given a block's first row and the `FilterStep` of its rows, returns arrays to keep.
        best: if true, maximise over sequences in place of summing, as the Viterbi algorithm does.
        smoothing: if true, the gradient treats the emissions' log densities as constants.

    Returns:
        Each block's log density given those before it, and the arrays from `watch` over all rows.
        Those end in at least one row of padding, each of which opens a burst, and are 0 in blocks
        with no step.
    """
    cutoffs, law, states = in_effect(cutoffs, hidden), hidden.chain.law(), hidden.chain.states
    length, cells = len(hidden.chain.clock.step), sum(cutoffs.levels) + 1
    padding = BLOCK - length % BLOCK

    def blocks(x: Array, fill: Any = 0) -> Array:
        padded = jnp.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1), constant_values=fill)
        return padded.reshape(-1, BLOCK, *x.shape[1:])

    step, opens = hidden.chain.clock
    start = jnp.cumsum(step) - step
    evidence = jnp.broadcast_to(evidence, (length, states))
    for site, value in hidden.streams.values():
        if not site.remembers:
            evidence += jnp.maximum(site.scores(value), NEVER)
    firsts = jnp.arange(0, length + padding, BLOCK, dtype=jnp.int32)
    filters = kalman.filters_for(hidden, cutoffs.memory, smoothing)
    kalman_states, steps = filters.begin(hidden, firsts[:, None] + np.arange(BLOCK))
    add = log_sum if best is None else lambda x: jnp.where(best, x.max(axis=-1), log_sum(x))

    def row(carry: tuple, inputs: tuple) -> tuple:
        (weight, kalman_states), (chain, scores, kalman_inputs) = carry, inputs
        moved, retired, shares = chain.shuffle
        take = partial(lax.dynamic_slice_in_dim, axis=1, allow_negative_indices=False)
        put = partial(lax.dynamic_update_slice_in_dim, axis=1, allow_negative_indices=False)
        younger = jnp.pad(weight[:, :-1], ((0, 0), (1, 0)), constant_values=NEVER)
        inherited, weight = take(weight, retired, 1) + shares, jnp.where(moved, younger, weight)
        merging = take(weight, retired, 2), inherited
        merged = jnp.logaddexp(*merging) if best is None else add(jnp.dstack(merging))
        weight = put(weight, merged, retired)

        leaving = weight + safe_log(chain.leave)
        ended = log_dot(weight, chain.leave) if best is None else add(leaving)
        arriving = ended + chain.goes_to
        predicted = jnp.where(chain.born_in, add(arriving)[:, None], weight - chain.hazard)

        runs = kalman.Runs(leaving, chain.goes_to, predicted)
        kalman_states, scores, found = filters.row(kalman_states, scores, runs, kalman_inputs)
        weight = predicted + by_cell(scores, cells)
        seen = retired, jnp.dstack(merging), leaving, arriving, predicted, weight
        return (weight, kalman_states), (seen, found) if watch else (None, None)

    @jax.jit  # so that it is traced once
    def block(carry: tuple, inputs: tuple) -> tuple:
        (weight, kalman_states), (first, opens, first_hazard, evidence, steps) = carry, inputs
        rows = jnp.minimum(first + jnp.arange(BLOCK, dtype=jnp.int32), length - 1)
        chain = _moves(law, rows, opens, first_hazard, shuffle(rows, start, cutoffs), cutoffs, best)
        kalman_states, found, kalman_inputs = filters.block(kalman_states, steps, opens)
        scores = evidence[..., None] + found[0]
        seen: tuple
        (weight, kalman_states), seen = lax.scan(
            row, (weight, kalman_states), (chain, scores, kalman_inputs)
        )
        total = add(weight.ravel())
        picked = watch(first, FilterStep(*seen[0], *(seen[1] or found))) if watch else None
        return (weight - total, kalman_states), (total, picked)

    def skip(carry: tuple, inputs: tuple) -> tuple:
        return carry, jax.tree.map(jnp.zeros_like, block.eval_shape(carry, inputs)[1])

    def visit(carry: tuple, inputs: tuple) -> tuple:
        # Skipping empty blocks makes padding free, and lets one compiled pass serve any subsample.
        run = jax.checkpoint(block, prevent_cse=False)
        return lax.cond(inputs[0], run, skip, carry, inputs[1:])

    weight = jnp.full((states, cells), NEVER).at[0, -1].set(0.0)
    held = blocks((step > 0) | ~jnp.roll(opens, -1))
    needed = (held | jnp.roll(held, 1)).any(axis=1)  # the next row samples a burst's last state
    first_hazard = law.first_hazard(jnp.arange(length))
    inputs = needed, firsts, blocks(opens, True), blocks(first_hazard), blocks(evidence), steps
    totals: Array
    picked: Any
    totals, picked = lax.scan(visit, (weight, kalman_states), inputs)[1]
    return totals, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), picked)


def _moves(
    law: Law,
    rows: Array,
    opens: Array,
    first_hazard: Array,
    cells: Shuffle,
    cutoffs: Cutoffs,
    best: Array | None,
) -> Moves:
    """The chain's transition probabilities into each of a block's rows."""
    moved, last = jnp.pad(cells.moved, ((0, 0), (0, 1))), cells.moved.shape[1]
    if law.accrued:
        # A spare cell on either side lets slices do the shifting, and XLA vectorises those.
        span = jnp.concatenate([rows[:1] - 1, rows])
        began = jnp.hstack([span[:, None], beginnings(span, cutoffs), span[:, None]]).clip(0)
        accrued = lax.optimization_barrier(law.accrued(span, began).swapaxes(1, 2))
        before = jnp.where(moved[:, None], accrued[:-1, :, :-1], accrued[:-1, :, 1:])
        hazard = jnp.maximum(accrued[1:, :, 1:] - before, 0.0)
        hazard = hazard * law.factor(rows)[..., None] if law.factor else hazard
    else:
        hazard = law.hazard(rows, rows[:, None]).swapaxes(1, 2)
    hazard = jnp.where(np.arange(last + 1) == last, first_hazard[..., None], hazard)

    shares, opens = cells.shares, opens[:, None, None]
    hazard = lax.optimization_barrier(jnp.where(opens, -NEVER, hazard))
    if best is not None:  # a single path cannot be split between two cells, so it joins the nearer
        shares = jnp.where(best, jax.nn.one_hot(shares.argmax(axis=1), 2), shares)
    return Moves(
        Shuffle(moved, cells.retired, safe_log(shares)),
        -jnp.expm1(-hazard),
        hazard,
        jnp.where(opens, law.opening(rows)[..., None], law.destination(rows).swapaxes(1, 2)),
        np.arange(last + 1) == jnp.where(opens, last, 0),
    )
