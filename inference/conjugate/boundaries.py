"""Gibbs updates of the boundary between two bouts, with the HDP over lengths integrated out.

A distribution of lengths drawn from the hierarchical Dirichlet process (HDP) has few atoms, so the
filter alone seldom samples a length that no bout has yet. With both levels of the process
integrated out, a new length is reached as readily as an old one is dropped.
"""

import numpy as np

from movezoo.inference.conjugate.bouts import Bouts
from movezoo.models.parts.conjugate.base import dirichlet, pick
from movezoo.models.parts.conjugate.dirichlet_process import HierarchicalDirichlet

MOVES = 8


def shifted(
    bouts: Bouts,
    counts: np.ndarray,
    part: HierarchicalDirichlet,
    weights: np.ndarray,
    scores: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Bouts, np.ndarray]:
    """Move up to `MOVES` boundaries. Returns the new bouts and the HDP's new shared weights.

    `counts` is (state, length) counts of bouts, and `scores` is (row, state) log densities.
    """
    state, first, seen, length, opens = (each.copy() for each in bouts)
    most, counts = counts.shape[1] - 1, counts.copy()
    movable = np.flatnonzero(~opens & (length <= most) & (np.roll(length, 1) <= most))
    for later in rng.permutation(movable)[:MOVES]:
        pair = [later - 1, later]
        (j, k), start = state[pair], first[pair[0]]
        rows, total = seen[pair].sum(), length[pair].sum()
        counts[[j, k], length[pair] - 1] -= 1
        served = part.shared * part.base + part.tables(counts, weights, rng)[0].sum(axis=0)

        a = np.arange(max(1, total - most), min(rows - 1, most) + 1)  # the earlier bout's length
        b, whole = total - a, served.sum()
        old = counts[j, a - 1], counts[k, b - 1]
        new = part.own[j] * served[a - 1] / whole, part.own[k] * served[b - 1] / whole
        both = new[0] * part.own[k] * (served[b - 1] + (a == b)) / (whole + 1)
        ways = np.array([old[0] * old[1], new[0] * old[1], old[0] * new[1], both])
        fit = np.cumsum(scores[start : start + rows, j] - scores[start : start + rows, k])[a - 1]
        way, index = divmod(int(pick((ways * np.exp(fit - fit.max())).ravel(), rng)), len(a))

        length[pair], seen[pair] = (a[index], b[index]), (a[index], rows - a[index])
        first[later] = start + a[index]
        counts[[j, k], length[pair] - 1] += 1
        np.add.at(served, length[pair] - 1, [way % 2, way // 2])
        weights = dirichlet(served, rng)
    return Bouts(state, first, seen, length, opens), weights
