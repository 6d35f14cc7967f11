"""Minibatches of whole bursts, padded to one shape, so that a step costs only a batch's rows."""

from typing import NamedTuple

import numpy as np

from movezoo.inference.target import Target

LEAST_ROWS = 2048


class Batch(NamedTuple):
    """A target on some of the bursts."""

    target: Target
    rows: np.ndarray  # indices into the whole data; -1 in the padding, which is unscored


def minibatches(target: Target) -> list[Batch]:
    """The batches, or just one if the model needs the data whole."""
    opens = np.asarray(target.data.clock.opens)
    whole = [Batch(target, np.arange(len(opens)))]
    bursts = sorted(np.split(whole[0].rows, np.flatnonzero(opens)[1:]), key=len, reverse=True)
    count = len(opens) // max(len(bursts[0]), LEAST_ROWS)
    if count < 2 or not target.local:
        return whole
    dealt: list[list[np.ndarray]] = [[] for _ in range(count)]
    sizes = np.zeros(count, dtype=int)
    for burst in bursts:
        dealt[sizes.argmin()].append(burst)
        sizes[sizes.argmin()] += len(burst)
    padding = [np.full(sizes.max() - size, -1) for size in sizes]
    rows = [np.concatenate([*each, spare]) for each, spare in zip(dealt, padding, strict=True)]
    return [Batch(target.take(each), each) for each in rows]


def join(batches: list[Batch], arrays: list[np.ndarray]) -> np.ndarray:
    """Join an array for each batch's rows into one array over the whole data's rows."""
    rows, values = np.concatenate([batch.rows for batch in batches]), np.concatenate(arrays)
    joined = np.empty(rows.max() + 1, values.dtype)
    joined[rows[rows >= 0]] = values[rows >= 0]
    return joined
