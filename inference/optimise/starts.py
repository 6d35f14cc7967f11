"""Multi-start optimisation on a subsample, which finds the best mode with no starting values."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import cluster, ndimage, stats

from movezoo.inference.execution.threads import thread_map
from movezoo.inference.execution.windows import SHORTEST
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.optimise.subsampling import stretches
from movezoo.inference.posterior import anchors, circles, relabelling
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.data import Data, Tracks

AGREEMENT = 1.0
"""Nats within which two starts count as having found the same optimum."""
_BATCH, _MOST, _ENOUGH = 4, 16, 3
_STRETCH = 512  # rows
_MOST_ALONE = 48  # the limit on starts while only one has reached the best optimum


class Optima(NamedTuple):
    """The optima that the starts reached on the subsample, best first."""

    objective: Objective
    points: list[np.ndarray]
    values: list[float]
    share: float  # the subsample's share of all steps
    persisted: bool  # whether more than `_MOST` starts were tried

    @property
    def agreed(self) -> int:
        """How many starts reached the best optimum."""
        return sum(value < self.values[0] + AGREEMENT for value in self.values)

    def rivals(self) -> list[np.ndarray]:
        """The best optimum, and up to two others close enough that they may win on all the data."""
        gaps = np.array(self.values) - self.values[0]
        distinct = np.diff(gaps, prepend=-np.inf) > AGREEMENT
        close = gaps <= (15.0 if self.share < 1 else 0.0)
        return [self.points[i] for i in np.flatnonzero(distinct & close)[:3]]


def subsample(target: Target, rng: np.random.Generator) -> Target:
    """The target on a few stretches spread over the data, or on all the data if they are small."""
    if target.rows <= SHORTEST:
        return target
    return stretches(target, SHORTEST, _STRETCH, rng)


def search(objective: Objective, rng: np.random.Generator) -> Optima:
    """Optimise from batches of starts until several agree on the best optimum."""
    small, steps, kept = objective, 1, 1
    if objective.target.structure.hidden:
        small = objective.on(subsample(objective.target, rng))
        steps, kept = (int(np.count_nonzero(o.target.data.clock.step)) for o in (objective, small))
    climb = climber(small, rng)

    def ranked(results: list[tuple[np.ndarray, float]]) -> Optima:
        points, values = zip(*sorted(results, key=lambda result: result[1]), strict=True)
        return Optima(small, list(points), list(values), kept / max(steps, 1), tried > _MOST)

    results: list[tuple[np.ndarray, float]] = []
    tried = agreed = 0
    while agreed < _ENOUGH and tried < (_MOST_ALONE if agreed == 1 else _MOST):
        announce(f"Trying starts {tried + 1} to {tried + _BATCH}")
        results += thread_map(climb, enumerate(rng.spawn(_BATCH), tried))
        tried, agreed = len(results), ranked(results).agreed

    swapped, scale = other_labellings(small, ranked(results).points[0]), _plain_scale(small)
    return ranked(results + thread_map(lambda x: small.minimise(x, scale, 200, 0.05), swapped))


def _plain_scale(objective: Objective) -> np.ndarray:
    return np.diag(objective.box.spread / 4)


def climber(
    objective: Objective, rng: np.random.Generator
) -> Callable[[tuple[int, np.random.Generator]], tuple[np.ndarray, float]]:
    """A function from a start's number and generator to the optimum that it reaches, and its value.

    The Hessian at the first start preconditions them all, which saves over half of their passes.
    """
    first, plain = guided_start(objective, 0, rng), _plain_scale(objective)
    shared = objective.scale(objective.rough_curvature(first), 0.25)

    def minimised(point: np.ndarray) -> tuple[np.ndarray, float]:
        point, value = objective.minimise(point, shared, 200, 0.05)
        if np.sum((objective(point)[1] @ shared) ** 2) > 1:  # that Hessian does not suit this peak
            return objective.minimise(point, plain, 200, 0.05)
        return point, value

    def climb(start: tuple[int, np.random.Generator]) -> tuple[np.ndarray, float]:
        point, value = minimised(guided_start(objective, *start, shared) if start[0] else first)
        if ((turned := circles.facing(objective, point)) != point).any():
            point, value = minimised(turned)
        if anchors.by_size(objective.target) and np.isfinite(value):
            order = relabelling.ranking(objective.target, point)
            if (np.diff(order) < 0).any():
                return minimised(relabelling.relabel(objective.target, point, order))
        return point, value

    return climb


def guided_start(
    objective: Objective, number: int, rng: np.random.Generator, scale: np.ndarray | None = None
) -> np.ndarray:
    """Start `number`: a point near the prior's centre, optimised towards a rough clustering."""
    (centre, spread), states = objective.box, objective.evidence.shape[1]
    point = centre + spread * rng.normal(size=len(centre)) * (0.1 if number < _BATCH else 0.3)
    data, modes = objective.target.data, objective.target.structure.modes
    if states == 1 or (number % 4 == 3 and modes == 1):  # every fourth start has no clustering
        return point
    leaning = replace(objective, evidence=_cluster_evidence(data, states, modes, number, rng))
    point, gain = circles.facing(leaning, point), np.count_nonzero(data.clock.step) / 200
    scale = _plain_scale(objective) if scale is None else scale
    return leaning.minimise(point, scale, steps=30, gain=float(gain))[0]


def other_labellings(objective: Objective, point: np.ndarray) -> list[np.ndarray]:
    """The point with each pair of states swapped, where priors or fixed values tell them apart."""
    if anchors.by_size(objective.target):
        return []
    states, swapped = objective.evidence.shape[1], []
    for pair in itertools.combinations(range(states), 2):
        order = np.arange(states)
        order[list(pair)] = pair[::-1]
        if not relabelling.interchangeable(objective, point, order):
            swapped.append(relabelling.relabel(objective.target, point, order))
    return [point for point in swapped if np.isfinite(point).all()]


def _cluster_evidence(
    data: Data, states: int, modes: int, number: int, rng: np.random.Generator
) -> np.ndarray:
    """(row, state) log weights that favour each row's cluster of smoothed speed or values.

    With modes, the smoothing is longer, and each cluster is divided by the unsmoothed values.
    """
    rows = np.flatnonzero(data.clock.step)
    if isinstance(data, Tracks):
        speed = np.hypot(*(data.xy[rows] - data.xy[rows - 1]).T) / data.clock.step[rows] ** 0.5
        raw = np.log(speed + 0.01 * data.scales.distance / data.scales.interval**0.5)[:, None]
    else:
        raw = np.nan_to_num((data.values[rows] - data.scales.centre) / data.scales.spread)
    if number % 4 == 2 and (further := anchors.ranked_streams(data, rows)):
        raw = np.transpose(further)  # the states may differ in these alone
    window = (5, 15, 1, 9)[number % 4] if number < _BATCH else rng.choice([1, 3, 9, 27])
    window = window if modes == 1 else 3 * window + 6
    features = ndimage.uniform_filter1d(raw, window, axis=0)
    if not isinstance(data, Tracks) and window > 1:  # states may differ in spread alone
        scatter = ndimage.uniform_filter1d(
            abs(np.diff(raw, axis=0, prepend=raw[:1])), window, axis=0
        )
        features = np.hstack([features, 0.5 * np.log(scatter + 0.01)])
    centres, _ = cluster.vq.kmeans(
        features, min(states, len(rows)), iter=3 if number < _BATCH else 1, rng=rng
    )
    nearest, _ = cluster.vq.vq(features, centres[np.argsort(centres[:, 0])])
    evidence = np.zeros((len(data.clock.step), states))
    evidence[rows] = -3.0 * (nearest[:, None] != np.arange(states))
    evidence = np.tile(evidence[:, anchors.matching(data, np.exp(evidence))], modes)
    for cluster_number in range(states if modes > 1 else 0):
        own = nearest == cluster_number
        mode = (modes * (stats.rankdata(raw[own, 0]) - 0.5) / max(own.sum(), 1)).astype(int)
        evidence[rows[own]] -= 3.0 * (mode[:, None] != np.arange(modes * states) // states)
    return evidence
