"""The semi-Markov forward filter, over (state, row at which the run began), on the log scale.

The rows may be divided into lanes: equal parts that each open a burst, and so can be filtered side
by side. The lane is every array's last axis, which lets the processor's vector units work on all of
them at once. The last cell holds a burst's first run, and the start of a burst is treated as a
switch that every run must take.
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
from movezoo.inference.hidden import Hidden
from movezoo.models.parts.chains.base import NEVER, Law, safe_log

BLOCK = 1024
"""The most steps whose intermediate results are held at once. The gradient computes them again."""
_LEAST = 1e-150


class Moves(NamedTuple):
    """The chain's transition probabilities into a row."""

    shuffle: Shuffle
    leave: Array  # (state, cell, lane) the chance that a run ends
    hazard: Array  # (state, cell, lane) -log of the chance that it goes on
    goes_to: Array  # (new state, old state, lane) log chances
    opens: Array  # (lane,) whether a burst starts


class FilterStep(NamedTuple):
    """The filter's intermediate results at one row. Each array has a last axis of lanes."""

    retired: Array  # the cell that was dropped; it has no lanes
    merging: Array  # (state, 2, 2) own and inherited log weight of that cell's two neighbours
    leaving: Array  # (state, cell) the weights of the runs that ended, on each state's own scale
    arriving: Array  # (new state, old state) log weights of the runs that begin at the row
    predicted: Array  # (state, age) log weights of the Kalman filters, before the observation
    scores: Array  # (state, age) log densities of the emission with memory
    quantiles: Array  # (2, state, age) that emission's predictive CDF on each axis


def in_effect(cutoffs: Cutoffs, hidden: Hidden) -> Cutoffs:
    """The cut-offs that the filter really uses, reduced where this model does not need them."""
    memory = max(cutoffs.memory, 2) if hidden.recursive and hidden.chain.states > 1 else 1
    cells = memory + 1  # merging needs the last Kalman filter's own weight
    if hidden.chain.ages and hidden.chain.states > 1:
        detail = max(cutoffs.detail, cells)
        return Cutoffs(max(cutoffs.depth, detail), detail, memory)
    return Cutoffs(cells, cells, memory)


def forward(
    hidden: Hidden,
    cutoffs: Cutoffs,
    lanes: int = 1,
    evidence: Float[Array, "row state"] | float = 0.0,
    watch: Callable[[Array, FilterStep], Any] | None = None,
    best: Array | None = None,
    smoothing: Array | bool = False,
) -> tuple[Float[Array, "step lane"], Any]:
    """Run the forward filter.

    Args:
        hidden: the chain and its observations.
        cutoffs: where to truncate.
        lanes: how many equal parts of the rows each open a burst.
        evidence: log weights added to each row's states.
        watch: given a block's first step and the `FilterStep` of its steps, returns arrays to keep.
        best: if true, maximise over sequences in place of summing, as the Viterbi algorithm does.
        smoothing: if true, the gradient treats the emissions' log densities as constants.

    Returns:
        Each row's log density given those before it, and the arrays from `watch`, by step. Every
        lane ends in at least one step of padding, which opens a burst. Long data are taken in
        blocks, and the results are 0 in a block with no step.
    """
    cutoffs, law, states = in_effect(cutoffs, hidden), hidden.chain.law(), hidden.chain.states
    (step, opens), cells = hidden.chain.clock, sum(cutoffs.levels) + 1
    length = len(step) // lanes
    size = length + 1 if lanes > 1 or length < BLOCK else BLOCK
    evidence = hidden.scores(evidence)
    emission = hidden.recursive and hidden.recursive.site.emission
    row = partial(_row, cutoffs.memory, emission, best, smoothing)

    def blocks(x: Array, fill: Any = None) -> Array:
        """(block, step, ..., lane) from (row, ...). By default the padding repeats the last row."""
        x = jnp.moveaxis(x.reshape(lanes, length, *x.shape[1:]), 0, -1)
        padding = x[-1:] if fill is None else jnp.asarray(fill, x.dtype)
        x = jnp.concatenate([x, jnp.broadcast_to(padding, (size - length % size, *x.shape[1:]))])
        return x.reshape(-1, size, *x.shape[1:])

    def block(carry: tuple, inputs: tuple) -> tuple:
        first, opens, evidence, steps = inputs
        places = jnp.minimum(first + jnp.arange(size, dtype=jnp.int32), length - 1)
        chain = _moves(law, places, opens, jnp.cumsum(step) - step, cutoffs, best)
        steps = steps and steps.with_motion()
        # The gradient keeps only each row's starting point, and computes the row again from that.
        again = jax.checkpoint(row, prevent_cse=False)
        carry, (terms, seen) = lax.scan(again, carry, (chain, evidence, steps))
        return carry, (terms, watch(first, seen) if watch else None)

    weight = np.where(np.arange(states * cells) == cells - 1, 0.0, NEVER).reshape(states, cells, 1)
    steps = kalman.steps(hidden, blocks) if hidden.recursive else None
    carry = jnp.tile(weight, lanes), steps and kalman.blank(steps, cutoffs.memory)
    firsts = np.arange(0, length + 1, size, dtype=np.int32)
    inputs = firsts, blocks(opens, True), blocks(evidence, 0.0), steps
    if len(firsts) == 1:
        return block(carry, jax.tree.map(lambda x: x[0], inputs))[1]
    held = blocks((step > 0) | ~jnp.roll(opens, -1), False)[..., 0]
    needed = (held | jnp.roll(held, 1)).any(axis=1)  # the next row samples a burst's last state
    found: Any = lax.scan(partial(_unless_empty, jax.jit(block)), carry, (needed, inputs))[1]
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), found)


def by_row(x: Float[Array, "step ... lane"], rows: int) -> Float[Array, "row ..."]:
    """Put the results of `forward` back in the order of the rows, without the padding."""
    return jnp.moveaxis(x[: rows // x.shape[-1]], -1, 0).reshape(rows, *x.shape[1:-1])


def _unless_empty(block: Any, carry: tuple, inputs: tuple) -> tuple:
    """Skipping empty blocks lets one compiled pass serve any subsample."""

    def skip(carry: tuple, inputs: tuple) -> tuple:
        return carry, jax.tree.map(jnp.zeros_like, block.eval_shape(carry, inputs)[1])

    return lax.cond(inputs[0], jax.checkpoint(block, prevent_cse=False), skip, carry, inputs[1])


def _row(
    memory: int, emission: Any, best: Array | None, smoothing: Any, carry: tuple, inputs: tuple
) -> tuple[tuple, tuple[Array, FilterStep]]:
    """One step of the filter: age the runs, end some, begin others, and observe the row."""
    (weight, kalman_states), (chain, evidence, step) = carry, inputs
    (moved, retired, shares), cells = chain.shuffle, weight.shape[1]

    def total(x: Array, axis: Any = -2) -> Array:
        return x.sum(axis) if best is None else jnp.where(best, x.max(axis), x.sum(axis))

    def log_total(x: Array, axis: Any = -2) -> Array:
        top = lax.stop_gradient(x.max(axis))
        return top + jnp.log(total(jnp.exp(x - jnp.expand_dims(top, axis)), axis))

    take = partial(lax.dynamic_slice_in_dim, axis=1, allow_negative_indices=False)
    put = partial(lax.dynamic_update_slice_in_dim, axis=1, allow_negative_indices=False)
    younger = jnp.pad(weight[:, :-1], ((0, 0), (1, 0), (0, 0)), constant_values=NEVER)
    inherited = take(weight, retired, 1) + shares
    weight = jnp.where(moved[:, None], younger, weight)
    merging = jnp.stack([take(weight, retired, 2), inherited], axis=2)
    weight = put(weight, log_total(merging), retired)

    # Runs that cannot end are masked, or one of them could set the scale.
    able = jnp.where(chain.leave > _LEAST, weight, 2 * NEVER)
    top = lax.stop_gradient(jnp.maximum(able.max(axis=1), NEVER))
    leaving = jnp.exp(able - top[:, None]) * chain.leave
    ended = jnp.maximum(total(leaving), _LEAST)
    arriving = top + jnp.log(ended) + chain.goes_to
    born = log_total(arriving)
    born_in = np.arange(cells)[:, None] == jnp.where(chain.opens, cells - 1, 0)
    predicted = jnp.maximum(jnp.where(born_in, born[:, None], weight - chain.hazard), NEVER)
    oldest = log_total(predicted[:, memory - 1 + (memory > 1) :])
    last = oldest
    if memory > 1:
        last = log_total(jnp.stack([predicted[:, memory - 1], oldest], axis=1))
    held = jnp.concatenate([predicted[:, : memory - 1], last[:, None]], axis=1)

    scores = quantiles = jnp.zeros_like(held)
    if step:
        sources = None
        if memory > 1:  # the cells are already one row ahead of the Kalman filters
            parts = jnp.hstack([leaving[:, 1:memory], leaving[:, memory:].sum(1, keepdims=True)])
            parts = (parts + _LEAST) * (1 / (parts + _LEAST).sum(axis=1, keepdims=True))
            origins = jax.nn.softmax(arriving, axis=1)[:, :, None]
            sources = kalman.Sources(
                origins * parts, jax.nn.sigmoid(predicted[:, memory - 1] - oldest)
            )
            sources = jax.tree.map(lambda x: jnp.where(smoothing, lax.stop_gradient(x), x), sources)
        kalman_states, scores, quantiles = kalman.advance(
            kalman_states, step, sources, emission.velocity
        )
        scores = jnp.where(chain.opens, 0.0, scores) if emission.anchored else scores
    gains = scores + evidence[:, None]
    term = log_total(held + gains, (0, 1))
    weight = predicted + by_cell(gains - term, cells)
    seen = FilterStep(retired, merging, leaving, arriving, held, scores, quantiles)
    return (weight, kalman_states), (term, seen)


def _moves(
    law: Law, places: Array, opens: Array, start: Array, cutoffs: Cutoffs, best: Array | None
) -> Moves:
    """The chain's transition probabilities into these places of every lane."""
    lanes = opens.shape[1]
    firsts = np.arange(0, len(start), len(start) // lanes, dtype=np.int32)
    rows, cells = places[:, None] + firsts, shuffle(places, start.reshape(lanes, -1).T, cutoffs)
    moved, last = jnp.pad(cells.moved, ((0, 0), (0, 1))), cells.moved.shape[1]

    def at_rows(function: Callable[[Array], Array]) -> Array:
        found = function(rows.ravel())
        found = jnp.broadcast_to(found, (rows.size, *found.shape[1:]))
        return jnp.moveaxis(found.reshape(*rows.shape, *found.shape[1:]), 1, -1)

    if law.accrued:
        # A spare cell on either side lets slices do the shifting, and XLA vectorises those.
        span = jnp.concatenate([places[:1] - 1, places])[:, None]
        began = jnp.hstack([span, beginnings(span[:, 0], cutoffs), span]).clip(0)
        accrued = law.accrued((span + firsts)[:, None], began[..., None] + firsts)
        accrued = lax.optimization_barrier(jnp.moveaxis(accrued, -1, 1))
        before = jnp.where(moved[:, None, :, None], accrued[:-1, :, :-1], accrued[:-1, :, 1:])
        hazard = jnp.maximum(accrued[1:, :, 1:] - before, 0.0)
        hazard = hazard * at_rows(law.factor)[:, :, None] if law.factor else hazard
    else:
        hazard = at_rows(lambda rows: law.hazard(rows, rows[:, None])[:, 0])[:, :, None]
    first_run = np.arange(last + 1)[:, None] == last
    hazard = jnp.where(first_run, at_rows(law.first_hazard)[:, :, None], hazard)
    hazard = lax.optimization_barrier(jnp.where(opens[:, None, None], -NEVER, hazard))

    shares = cells.shares
    if best is not None:  # a single path cannot be split between two cells, so it joins the nearer
        shares = jnp.where(best, jax.nn.one_hot(shares.argmax(axis=1), 2, axis=1), shares)
    opening, destination = at_rows(law.opening)[:, :, None], at_rows(law.destination)
    return Moves(
        Shuffle(moved, cells.retired, safe_log(shares)),
        -jnp.expm1(-hazard),
        hazard,
        jnp.where(opens[:, None, None], opening, destination.swapaxes(1, 2)),
        opens,
    )
