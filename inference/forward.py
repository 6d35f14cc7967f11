"""The exact filter: a forward pass over (state, row at which the run began), in logs.

Rows go in blocks. A block's hazards and emissions are computed together, and again for the
gradient, so the sequential loop is small and memory does not grow with cells times rows. The last
cell holds a burst's first run. A burst's opening is a switch that every run must take.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from movezoo.inference import kalman
from movezoo.inference.cells import Cutoffs, beginnings, shuffle
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chain import NEVER, Law, log_leave, safe_log
from movezoo.models.parts.clock import Clock

BLOCK = 256


class Seen(NamedTuple):
    """What the filter met in one block; the first axis is the row, and weights are logs."""

    rows: Array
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


def by_cell(by_age: Array, cells: int) -> Array:
    """Stretch a last axis of Kalman filters to the cells: the last filter serves the rest."""
    rest = (*by_age.shape[:-1], cells - by_age.shape[-1])
    return jnp.concatenate([by_age, jnp.broadcast_to(by_age[..., -1:], rest)], axis=-1)


def in_effect(cutoffs: Cutoffs, hidden: Hidden) -> Cutoffs:
    """The cut-offs less whatever this model has no use for."""
    memory = cutoffs.memory if hidden.recursive and hidden.chain.states > 1 else 1
    if hidden.chain.ages and hidden.chain.states > 1:
        return Cutoffs(max(cutoffs.depth, cutoffs.detail), max(cutoffs.detail, memory), memory)
    return Cutoffs(max(memory, 2), max(memory, 2), memory)


def log_likelihood(hidden: Hidden, cutoffs: Cutoffs, evidence: Array | float = 0.0) -> Array:
    """The log density of the observations with the states summed out."""
    return forward(hidden, cutoffs, evidence)[0]


def forward(
    hidden: Hidden,
    cutoffs: Cutoffs,
    evidence: Float[Array, "row state"] | float = 0.0,
    watch: Callable[[Seen], Any] | None = None,
    best: Array | None = None,
) -> tuple[Array, Float[Array, "state cell"], Any]:
    """Run the filter.

    Args:
        hidden: the chain and its observations.
        cutoffs: the short cuts to take.
        evidence: log weights added to each row's states.
        watch: picks arrays from what each block met. With it, no block is skipped and the
            gradient treats the emissions' scores as given, so that for `evidence` is a probability.
        best: if true, keep the best sequence's weight in place of the sum.

    Returns:
        The log likelihood; the cells' last weights, after at least one row of padding that opens
        a burst; and what `watch` picked, with that padding.
    """
    cutoffs, law, states = in_effect(cutoffs, hidden), hidden.chain.law(), hidden.chain.states
    length, cells = len(hidden.chain.clock.step), sum(cutoffs.levels) + 1
    padded = (length // BLOCK + 1) * BLOCK

    def pad(x: Array, fill: Any = 0) -> Array:
        return jnp.pad(x, [(0, padded - length)] + [(0, 0)] * (x.ndim - 1), constant_values=fill)

    clock = Clock(pad(hidden.chain.clock.step), pad(hidden.chain.clock.opens, True))
    start = jnp.cumsum(clock.step) - clock.step
    evidence, part, moves = jnp.broadcast_to(evidence, (length, states)), None, None
    for site, value in hidden.streams.values():
        if not site.remembers:
            evidence += jnp.maximum(site.scores(value), NEVER)
        elif states == 1:
            moves = site.emission.moves(value, site.clock)
            evidence += site.follow(jnp.zeros(length, int), moves).log_density[:, None]
        else:
            part, moves = site.emission, pad(site.emission.moves(value, site.clock))
    carried = part is not None and part.carries
    add = log_sum if best is None else lambda x: jnp.where(best, x.max(axis=-1), log_sum(x))

    def step(carry: tuple, row: tuple) -> tuple:
        (weight, beliefs), (moved, retired, shares, leave, go_on, goes_to, born_in, own) = carry, row
        take = partial(lax.dynamic_slice_in_dim, axis=1, allow_negative_indices=False)
        inherited = take(weight, retired, 1) + shares
        younger = jnp.pad(weight[:, :-1], ((0, 0), (1, 0)), constant_values=NEVER)
        weight = jnp.where(moved, younger, weight)
        merging = take(weight, retired, 2), inherited
        merged = jnp.logaddexp(*merging) if best is None else add(jnp.dstack(merging))
        weight = lax.dynamic_update_slice_in_dim(
            weight, merged, retired, 1, allow_negative_indices=False
        )
        leaving = weight + leave
        arriving = add(leaving) + goes_to
        predicted = jnp.where(born_in, add(arriving)[:, None], weight) + go_on
        weight, kalman_saw = predicted + own[0][:, None], None
        if carried:
            motion, move, afresh, opens = own[1:]
            ways = leaving + goes_to[..., None]
            beliefs = kalman.hand_over(
                part, beliefs, lax.stop_gradient(ways) if watch else ways, motion, afresh
            )
            beliefs, scores, quantiles = part.update(beliefs, motion, move)
            kalman_saw = jnp.where(opens, 0.0, scores), quantiles
            weight += by_cell(kalman_saw[0], cells)
        met = jnp.dstack(merging), leaving, arriving, predicted, weight, kalman_saw
        return (weight, beliefs), met if watch else None

    def block(carry: tuple, first: Array, evidence: Array) -> tuple:
        rows = first + jnp.arange(BLOCK, dtype=jnp.int32)
        opens = clock.opens[rows][:, None, None]
        moved, retired, shares = shuffle(rows, start, cutoffs)
        if best is not None:  # one sequence cannot be shared: it joins the nearer cell
            shares = jnp.where(best, jax.nn.one_hot(shares.argmax(axis=1), 2), shares)
        hazard = _hazards(law, jnp.minimum(rows, length - 1), moved, cutoffs)
        born_in = np.arange(cells) == jnp.where(opens, cells - 1, 0)
        go_on = jnp.where(born_in, 0.0, jnp.where(opens, NEVER, -hazard))
        leave = jnp.where(opens, 0.0, log_leave(hazard))
        goes_to = jnp.where(opens, law.initial[:, None], law.destination(rows).swapaxes(1, 2))
        own: tuple = (evidence,)
        scores, quantiles = jnp.zeros((BLOCK, states, 1)), jnp.zeros((BLOCK, 2, states, 1))
        if carried:
            motion = jax.tree.map(lambda x: x.T[..., None], part.motion(clock.step[rows]))
            own += motion, moves[rows], clock.opens[rows - 1] | opens.ravel(), opens
        elif part is not None:
            scores, quantiles = kalman.windows(part, clock, moves, rows, cutoffs.memory)
            scores = jnp.where(opens, 0.0, scores)
        inputs = jnp.pad(moved, ((0, 0), (0, 1))), retired, safe_log(shares), leave
        inputs += go_on + by_cell(scores, cells), goes_to, born_in, own
        (weight, beliefs), met = lax.scan(step, carry, inputs)
        top, picked = lax.stop_gradient(weight.max()), None
        if watch:
            merging, leaving, arriving, predicted, filtered, kalman_saw = met
            seen = merging, leaving, arriving, predicted - by_cell(scores, cells), filtered
            picked = watch(Seen(rows, retired, *seen, *(kalman_saw or (scores, quantiles))))
        return (weight - top, beliefs), (top, picked)

    def visit(carry: tuple, inputs: tuple[Array, Array, Array]) -> tuple:
        run = jax.checkpoint(block, prevent_cse=False)
        if watch:
            return run(carry, *inputs[1:])
        # Skipping empty blocks lets one compiled pass serve any subsample of the data.
        return lax.cond(inputs[0], run, lambda c, *_: (c, (jnp.zeros(()), None)), carry, *inputs[1:])

    beliefs = None
    if carried:
        beliefs = part.start(part.motion(jnp.zeros(cutoffs.memory)))
    weight = jnp.full((states, cells), NEVER).at[0, -1].set(0.0)
    needed = ((clock.step > 0) | ~jnp.roll(clock.opens, -1)).reshape(-1, BLOCK).any(axis=1)
    firsts = jnp.arange(0, padded, BLOCK, dtype=jnp.int32)
    inputs = needed, firsts, pad(evidence).reshape(-1, BLOCK, states)
    (weight, _), (tops, picked) = lax.scan(visit, (weight, beliefs), inputs)
    picked = jax.tree.map(lambda x: x.reshape(padded, *x.shape[2:]), picked)
    return tops.sum() + add(weight.ravel()), weight, picked


def _hazards(law: Law, rows: Array, moved: Array, cutoffs: Cutoffs) -> Float[Array, "row state cell"]:
    """Each cell's hazard at `rows`, reusing each row's survival values for the next."""
    moved = jnp.concatenate([moved[:1], moved])[..., None]
    span = jnp.concatenate([rows[:1] - 1, rows])

    def earlier(now: Array) -> Array:
        before = jnp.roll(now, 1, axis=0)
        return jnp.where(moved, jnp.pad(before[:, :-1], ((0, 0), (1, 0), (0, 0))), before)

    hazard = law.hazard(span, jnp.maximum(beginnings(span, cutoffs), 0), earlier)[1:]
    hazard = jnp.broadcast_to(hazard, (len(rows), moved.shape[1], hazard.shape[-1]))
    hazard = jnp.concatenate([hazard, law.first_hazard(rows)[:, None]], axis=1)
    return lax.optimization_barrier(hazard.swapaxes(1, 2))
