"""Gibbs sampling: the state sequence and the parameters in turn."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from movezoo.inference import complete
from movezoo.inference.collapsed import SLOW, Slow, collapsed, log_posterior
from movezoo.inference.estimate import Estimate
from movezoo.inference.hamiltonian import hamiltonian
from movezoo.inference.kernels.catalogue import find_kernel
from movezoo.inference.kernels.exact import exact
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.mode import around_mode
from movezoo.inference.objective import side_by_side
from movezoo.inference.progress import Counter, announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

WARM_UP = 150
_AT_ONCE = 25  # iterations between reports, and so between chances to interrupt


class _Plan(NamedTuple):
    axes: np.ndarray  # along which the parameters, given a sequence, have unit spread
    slow: Slow | None  # the directions of a move with the states summed out
    stride: int  # iterations that one sequence serves


class _Draw(NamedTuple):
    point: np.ndarray
    states: np.ndarray | None
    stats: dict[str, float]
    counts: Counts


def gibbs(
    target: Target,
    seed: int,
    *,
    kernel: str | Kernel = "exact",
    chains: int = 4,
    draws: int = 1000,
) -> Estimate:
    """The full posterior, from a kernel on the states and Hamiltonian moves on the parameters."""
    kernel = find_kernel(kernel)
    for name, number in {"chains": chains, "draws": draws}.items():
        if not (isinstance(number, int | np.integer) and number > 0):
            raise InputError(f"{name} must be a whole number, 1 or more, not {number!r}.")
    return sample(around_mode(target, seed, use_prior=True), seed, kernel, chains, draws)


def sample(start: Estimate, seed: int, kernel: Kernel, chains: int, draws: int) -> Estimate:
    """Run the chains from Laplace's approximation."""
    rng, target = np.random.default_rng([seed, 1]), start.target
    announce("Compiling the sampler")
    plan = _plan(start, kernel, rng)
    kept = min(draws, complete.how_many_to_keep(chains, len(target.data.clock.step)))
    keep = set(WARM_UP + np.linspace(0, draws - 1, kept).round().astype(int))
    running = [
        _chain(target, kernel, _scattered(start, each), plan, keep, each)
        for each in rng.spawn(chains)
    ]
    made: list[list[_Draw]] = [[] for _ in running]
    warming, drawing = Counter("Warming up", WARM_UP), Counter("Drawing", draws)
    while (done := len(made[0]) - WARM_UP) < draws:
        (warming if done < 0 else drawing).reached(done + WARM_UP * (done < 0))
        turns = [islice(chain, min(_AT_ONCE, draws - done)) for chain in running]
        for old, new in zip(made, side_by_side(list, turns), strict=True):
            old.extend(new)

    made = [chain[WARM_UP:] for chain in made]
    record = {
        "kernel": kernel.name,
        "acceptance": complete.acceptance(draw.counts for chain in made for draw in chain),
        "warm_up": WARM_UP,
    }
    return replace(
        start,
        draws=np.array([[draw.point for draw in chain] for chain in made]),
        sampled=True,
        stats={
            name: np.array([[draw.stats[name] for draw in chain] for chain in made])
            for name in made[0][0].stats
        },
        sequences=np.array([[d.states for d in chain if d.states is not None] for chain in made]),
        record=start.record | record,
    )


def _chain(
    target: Target,
    kernel: Kernel,
    point: np.ndarray,
    plan: _Plan,
    keep: set[int],
    rng: np.random.Generator,
) -> Iterator[_Draw]:
    states, step_size, turn = complete.begin(kernel, target, point, rng), 0.8, 1.0
    for iteration in count():
        tuning = (iteration + 10) ** -0.5 if iteration < WARM_UP else 0.0
        counts: Counts = {}
        if plan.slow:
            point, chance = collapsed(target, point, plan.slow, turn, rng)
            turn = min(turn * np.exp(tuning * (chance - 0.35)), 1.0)
            counts["summed out"] = chance, 1
        if iteration % plan.stride == 0:
            states, moves = complete.advance(kernel, target, point, states, rng)
            counts |= moves
        density = partial(complete.density, target, states)
        point, stats = hamiltonian(density, point, plan.axes, step_size, rng)
        step_size = min(step_size * np.exp(tuning * (stats["acceptance_rate"] - 0.85)), 1.2)
        counts["parameters"] = stats["acceptance_rate"], 1
        yield _Draw(point, states if iteration in keep else None, stats, counts)


def _plan(start: Estimate, kernel: Kernel, rng: np.random.Generator) -> _Plan:
    """Compare the curvature given a sequence with the posterior's, in every direction."""
    target, point, size = start.target, start.point, len(start.point)
    offsets = np.concatenate(start.draws) - point
    root = np.linalg.cholesky(offsets.T @ offsets / len(offsets))
    curvatures = []
    for _ in range(4):
        states = complete.begin(exact, target, point, rng)
        nudges = 0.01 * np.vstack([root.T, -root.T])
        slopes = [complete.density(target, states, point + nudge)[1] for nudge in nudges]
        up, down = np.reshape(slopes, (2, size, size)) @ root
        curvatures.append((down - up) / 0.02)
    curvature = np.mean(curvatures, axis=0)
    ratios, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    axes, slow = root @ directions, ratios > SLOW
    given = axes / np.sqrt(np.maximum(ratios, 1.0))
    if kernel is not exact or _carries(target):
        return _Plan(given, None, 1)
    if not slow.any():  # a new sequence then changes little, and costs more than all the rest
        return _Plan(given, None, 2)
    return _Plan(given, Slow(point, axes[:, slow], np.linalg.inv(axes)[slow]), 1)


def _carries(target: Target) -> bool:
    hidden = target.outline().hidden
    return bool(hidden and hidden.recursive and hidden.recursive.site.emission.carries)


def _scattered(start: Estimate, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw, or nearer if the posterior falls off a cliff there."""
    offset = 2 * (rng.choice(np.concatenate(start.draws)) - start.point)
    floor = float(log_posterior(start.target, start.point)) - 4 * len(offset) - 10
    for _ in range(20):
        if float(log_posterior(start.target, start.point + offset)) > floor:
            break
        offset /= 2
    return start.point + offset
