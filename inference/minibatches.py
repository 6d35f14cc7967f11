"""Whole bursts dealt into batches of one shape, so that a step on a batch costs only its rows."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.complete import posterior_of
from movezoo.inference.target import Target
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks

LEAST_ROWS = 2048


class Batch(NamedTuple):
    """A target on some of the bursts."""

    target: Target
    rows: np.ndarray  # of the whole data; -1 in the padding, where each row is an unscored burst


def minibatches(target: Target, point: np.ndarray) -> list[Batch]:
    """The batches, or just one if the model scores a burst differently when it is taken out.

    A model does that if it holds arrays of its own for the rows, or reads across bursts.
    """
    opens = np.asarray(target.data.clock.opens)
    whole = [Batch(target, np.arange(len(opens)))]
    bursts = sorted(np.split(whole[0].rows, np.flatnonzero(opens)[1:]), key=len, reverse=True)
    count = len(opens) // max(len(bursts[0]), LEAST_ROWS)
    if count < 2:
        return whole
    dealt: list[list[np.ndarray]] = [[] for _ in range(count)]
    sizes = np.zeros(count, dtype=int)
    for burst in bursts:
        dealt[sizes.argmin()].append(burst)
        sizes[sizes.argmin()] += len(burst)
    padding = [np.full(sizes.max() - size, -1) for size in sizes]
    batches = [
        _take(target, np.concatenate([*each, spare]))
        for each, spare in zip(dealt, padding, strict=True)
    ]

    expected = np.asarray(_probe(target, point, whole[0].rows))
    try:
        found = join(batches, [np.asarray(_probe(b.target, point, b.rows)) for b in batches])
    except (IndexError, TypeError, ValueError):
        return whole
    return batches if np.allclose(found, expected, rtol=1e-4, atol=1e-3) else whole


def join(batches: list[Batch], arrays: list[np.ndarray]) -> np.ndarray:
    """One array over the whole data's rows, from one over each batch's."""
    rows, values = np.concatenate([batch.rows for batch in batches]), np.concatenate(arrays)
    joined = np.empty(rows.max() + 1, values.dtype)
    joined[rows[rows >= 0]] = values[rows >= 0]
    return joined


def _take(target: Target, rows: np.ndarray) -> Batch:
    data = target.data
    clock = Clock(data.clock.step[rows] * (rows >= 0), data.clock.opens[rows] | (rows < 0))
    name = "xy" if isinstance(data, Tracks) else "values"
    data = replace(data, clock=clock, **{name: getattr(data, name)[rows]})
    return Batch(replace(target, data=data), rows)


@jax.jit
def _probe(target: Target, point: Array, rows: Array) -> Array:
    """Each row's term under a sequence that visits every state."""
    posterior = posterior_of(target.run(point))
    return posterior.terms(jnp.maximum(rows, 0) // 8 % posterior.states)
