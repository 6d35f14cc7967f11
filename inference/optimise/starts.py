"""Multi-start optimisation on a subsample, which finds the best mode with no starting values."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import cluster, ndimage, stats

from movezoo.inference import passes
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.execution.windows import SHORTEST
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.optimise.subsampling import stretches
from movezoo.inference.pointwise import log_posterior
from movezoo.inference.posterior import anchors, circles, relabelling
from movezoo.inference.programs.program import interpreted
from movezoo.inference.progress import announce
from movezoo.inference.target import Target, broadcast_given
from movezoo.models.parts.data import Data, Tracks
from movezoo.models.parts.errors import InputError

AGREEMENT = 1.0
"""Nats within which two starts count as having found the same optimum."""
_BATCH, _MOST, _ENOUGH = 4, 16, 3
_STRETCH = 512  # rows
_MOST_ALONE = 48  # the limit on starts while only one has reached the best optimum
_FORCED = 1e4  # times the usual evidence, which holds each row in the state of its cluster
# Nats below the mode at which another peak matters. One of equal height is a symmetry of the model.
_RIVAL = 0.2, 3.0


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
    tried, agreed, asked = 0, 0, objective.target.search.starts
    while tried < (asked or (0 if agreed >= _ENOUGH else _MOST_ALONE if agreed == 1 else _MOST)):
        count = min(_BATCH, asked - tried) if asked else _BATCH
        announce(f"Trying starts {tried + 1} to {tried + count}")
        results += thread_map(climb, enumerate(rng.spawn(count), tried))
        tried, agreed = len(results), ranked(results).agreed

    found, scale = ranked(results), _plain_scale(small)
    others = other_labellings(small, found.points[0])
    swapped = thread_map(lambda x: small.minimise(x, scale, 200, 0.05), others)
    # The starts that agreed on this optimum would all gain from its best labelling.
    if swapped and (best := min(swapped, key=lambda each: each[1]))[1] < found.values[0]:
        results = list(zip(found.points, found.values, strict=True))
        results[1:agreed] = [best] * (agreed - 1)
    return ranked(results + swapped)


def rival_peaks(found: Optima, mode: np.ndarray) -> list[np.ndarray]:
    """Up to three other optima that are nearly as high as `mode`, and lie beyond a valley."""
    objective, peaks = found.objective, list[np.ndarray]()
    if found.share < 1:  # heights on a subsample say little
        return peaks
    for point, value in zip(found.points, found.values, strict=True):
        if len(peaks) < 3 and _RIVAL[0] < value - found.values[0] < _RIVAL[1]:
            point = relabelling.nearest(objective, point, mode)
            halfway = (objective((point + other) / 2)[0] for other in (mode, *peaks))
            if all(each > value + _RIVAL[1] for each in halfway):
                peaks.append(point)
    return peaks


def dispersed(laplace: Estimate, chain: int, rng: np.random.Generator) -> np.ndarray:
    """A chain's first point: twice as far out as a draw, or nearer if that is improbable.

    The chains take the mode and its rivals in turn, so that R-hat shows whether they mix.
    """
    peak = [laplace.point, *laplace.rivals][chain % (1 + len(laplace.rivals))]
    offset = 2 * (rng.choice(np.concatenate(laplace.draws)) - laplace.point)
    floor = log_posterior(laplace.target, peak[None])[0] - 4 * len(offset) - 10
    for _ in range(20):
        if log_posterior(laplace.target, peak[None] + offset)[0] > floor:
            break
        offset /= 2
    return peak + offset


@interpreted
def _with_values(target: Target, point: Array, given: dict[str, Array]) -> tuple[Array, dict]:
    """The point with these values in place, and whether each lies in its parameter's support."""
    sites = target.run().sites
    given = {name: broadcast_given(name, x, sites[name].shape) for name, x in given.items()}
    run = target.run(point, given)
    return run.flatten(run.values), {k: jnp.all(run.supports[k](x)) for k, x in given.items()}


def _given_start(objective: Objective) -> np.ndarray:
    """The user's initial values, with any other parameter at its prior's centre."""
    target, (centre, spread) = objective.target, objective.box
    free = [name for name, site in target.structure.sites.items() if site.free]
    for name in target.search.init.keys() - free:
        raise InputError(f"init names {name!r}, but the free parameters are {', '.join(free)}.")
    point, allowed = _with_values(target.for_priors, centre, dict(target.search.init))
    for name, inside in allowed.items():
        if not (inside and np.isfinite(point[target.structure.sites[name].free]).all()):
            raise InputError(f"The initial value of {name} must lie inside its prior's range.")
    if not np.isfinite(objective(point := np.where(spread > 0, point, centre))[0]):
        raise InputError("The data have no finite likelihood at the initial values.")
    return point


def _plain_scale(objective: Objective) -> np.ndarray:
    return np.diag(objective.box.spread / 4)


def climber(
    objective: Objective, rng: np.random.Generator
) -> Callable[[tuple[int, np.random.Generator]], tuple[np.ndarray, float]]:
    """A function from a start's number and generator to the optimum that it reaches, and its value.

    The Hessian at the first start preconditions them all, which saves over half of their passes.
    """
    given, plain = objective.target.search.init, _plain_scale(objective)
    first = _given_start(objective) if given else guided_start(objective, 0, rng)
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
    found = leaning.minimise(point, scale, steps=30, gain=float(gain))[0]
    if not _leaves_a_state_empty(leaning, found):
        return found
    # A state whose prior lies far from the data takes no row, and so never moves towards them.
    forced = replace(leaning, evidence=_FORCED * leaning.evidence)
    point = forced.minimise(point, _plain_scale(objective), steps=60, gain=float(gain) / 10)[0]
    point = leaning.minimise(point, scale, steps=30, gain=float(gain))[0]
    return min(found, point, key=lambda each: leaning(each)[0])


def _leaves_a_state_empty(leaning: Objective, point: np.ndarray) -> bool:
    """Whether some state holds under a tenth as many rows as its cluster has."""
    target, states = leaning.target, leaning.target.structure.states
    scored = target.data.clock.step > 0
    sizes = np.bincount(leaning.evidence[scored].argmax(axis=1) % states, minlength=states)
    return bool((passes.smoothed(target, point, states)[scored].sum(axis=0) < sizes / 10).any())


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
