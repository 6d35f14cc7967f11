"""Gibbs sampling: the state sequence and the parameters in turn."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from movezoo.inference.conjugate import chains as conjugacy
from movezoo.inference.conjugate.search import search
from movezoo.inference.conjugate.sweeps import Position
from movezoo.inference.estimate import DRAWS, Estimate
from movezoo.inference.execution.checkpoints import NOWHERE, Checkpoint
from movezoo.inference.execution.threads import side_by_side
from movezoo.inference.kernels.catalogue import find_kernel
from movezoo.inference.kernels.exact import exact
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.mcmc import complete_data
from movezoo.inference.mcmc.collapsed import SLOW, Slow, collapsed
from movezoo.inference.mcmc.hamiltonian import hamiltonian
from movezoo.inference.optimise.mode import around_mode
from movezoo.inference.optimise.random_effects import straightened
from movezoo.inference.pointwise import log_posterior
from movezoo.inference.progress import Counter, announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

WARM_UP = 150
_AT_ONCE = 25  # iterations between reports, and so between chances to interrupt or save


class _Plan(NamedTuple):
    axes: np.ndarray  # along which the parameters, given a sequence, have unit spread
    slow: Slow | None  # the directions of a move with the states summed out
    stride: int  # iterations that one sequence serves


@dataclass
class _Chain:
    """Where a chain stands, and what it has drawn since its warm-up."""

    point: np.ndarray
    states: np.ndarray
    rng: np.random.Generator
    iteration: int = 0
    step_size: float = 0.8
    turn: float = 1.0
    points: list[np.ndarray] = field(default_factory=list)
    sequences: list[np.ndarray] = field(default_factory=list)
    stats: dict[str, list[float]] = field(default_factory=dict)
    counts: Counts = field(default_factory=dict)


def gibbs(
    target: Target,
    seed: int,
    *,
    kernel: str | Kernel = "exact",
    chains: int = 4,
    draws: int | None = None,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """The full posterior, from a kernel on the states and Hamiltonian moves on the parameters.

    Conjugate sites are drawn exactly, and the few other parameters by slice sampling.
    """
    kernel = find_kernel(kernel)
    for name, number in {"chains": chains, "draws": DRAWS if draws is None else draws}.items():
        if not (isinstance(number, int | np.integer) and number > 0):
            raise InputError(f"{name} must be a whole number, 1 or more, not {number!r}.")
    if target.structure.conjugates:
        draws = draws or conjugacy.usual_draws(target.rows)
        return _blocked(target, seed, kernel, chains, draws, checkpoint)
    start = checkpoint.estimate("mode", target, lambda: around_mode(target, seed, use_prior=True))
    return sample(straightened(start), seed, kernel, chains, draws or DRAWS, checkpoint)


def _blocked(
    target: Target, seed: int, kernel: Kernel, chains: int, draws: int, checkpoint: Checkpoint
) -> Estimate:
    if kernel is not exact:
        raise InputError("This model's states are drawn whole from the filter. Leave out --kernel.")
    conjugacy.refuse_too_many(target.rows, chains, draws)
    rng = np.random.default_rng(seed)

    def starts() -> list[Position]:
        announce("Searching for the states")
        return side_by_side(lambda rng: search(target, rng).position, rng.spawn(chains))

    conjugacy.compiled(target)
    return conjugacy.sample(target, starts, rng, draws, checkpoint)


def sample(
    start: Estimate,
    seed: int,
    kernel: Kernel,
    chains: int,
    draws: int,
    checkpoint: Checkpoint = NOWHERE,
    firsts: list[tuple[np.ndarray, np.ndarray]] | None = None,
) -> Estimate:
    """Run the chains from Laplace's approximation, or from each one's first point and states."""
    rng, target = np.random.default_rng([seed, 1]), start.target
    kept = min(draws, complete_data.how_many_to_keep(chains, len(target.data.clock.step)))
    keep = set(WARM_UP + np.linspace(0, draws - 1, kept).round().astype(int))

    def begin(job: tuple[int, np.random.Generator]) -> _Chain:
        number, rng = job
        if firsts:
            return _Chain(*firsts[number], rng)
        point = _scattered(start, rng)
        return _Chain(point, complete_data.begin(kernel, target, point, rng), rng)

    def advance(chain: _Chain) -> None:
        for _ in range(min(_AT_ONCE, WARM_UP + draws - chain.iteration)):
            _iterate(target, kernel, plan, chain, chain.iteration in keep)

    announce("Compiling the sampler")
    plan = checkpoint.state("plan", lambda: _plan(start, kernel, rng))
    made = checkpoint.state("chains", lambda: side_by_side(begin, enumerate(rng.spawn(chains))))
    warming, drawing = Counter("Warming up", WARM_UP), Counter("Drawing", draws)
    while (done := made[0].iteration - WARM_UP) < draws:
        (warming if done < 0 else drawing).reached(done + WARM_UP * (done < 0))
        side_by_side(advance, made)
        checkpoint.save_if_due()
    checkpoint.save()

    record = {
        "kernel": kernel.name,
        "acceptance": complete_data.acceptance(chain.counts for chain in made),
        "warm_up": WARM_UP,
    }
    return replace(
        start,
        draws=np.array([chain.points for chain in made]),
        sampled=True,
        stats={name: np.array([chain.stats[name] for chain in made]) for name in made[0].stats},
        sequences=np.array([chain.sequences for chain in made]),
        record=start.record | record,
    )


def _iterate(target: Target, kernel: Kernel, plan: _Plan, chain: _Chain, keep: bool) -> None:
    """Move the chain once. With `keep`, it stores its sequence."""
    point, rng, warm = chain.point, chain.rng, chain.iteration >= WARM_UP
    tuning = 0.0 if warm else (chain.iteration + 10) ** -0.5
    counts: Counts = {}
    if plan.slow:
        point, chance = collapsed(target, point, plan.slow, chain.turn, rng)
        chain.turn = min(chain.turn * np.exp(tuning * (chance - 0.35)), 1.0)
        counts["summed out"] = chance, 1
    if chain.iteration % plan.stride == 0:
        chain.states, moves = complete_data.advance(kernel, target, point, chain.states, rng)
        counts |= moves
    density = partial(complete_data.density, target, chain.states)
    chain.point, stats = hamiltonian(density, point, plan.axes, chain.step_size, rng)
    chain.step_size = min(chain.step_size * np.exp(tuning * (stats["acceptance_rate"] - 0.85)), 1.2)
    chain.iteration += 1
    if warm:
        complete_data.tally(chain.counts, counts | {"parameters": (stats["acceptance_rate"], 1)})
        chain.points.append(chain.point)
        chain.sequences += [chain.states] * keep
        for name, value in stats.items():
            chain.stats.setdefault(name, []).append(value)


def _plan(start: Estimate, kernel: Kernel, rng: np.random.Generator) -> _Plan:
    """Compare the curvature given a sequence with the posterior's, in every direction."""
    target, point, size = start.target, start.point, len(start.point)
    offsets = np.concatenate(start.draws) - point
    root = np.linalg.cholesky(offsets.T @ offsets / len(offsets))
    curvatures = []
    for _ in range(4):
        states = complete_data.begin(exact, target, point, rng)
        nudges = 0.01 * np.vstack([root.T, -root.T])
        slopes = [complete_data.density(target, states, point + nudge)[1] for nudge in nudges]
        up, down = np.reshape(slopes, (2, size, size)) @ root
        curvatures.append((down - up) / 0.02)
    curvature = np.mean(curvatures, axis=0)
    ratios, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    axes, slow = root @ directions, ratios > SLOW
    given = axes / np.sqrt(np.maximum(ratios, 1.0))
    if kernel is not exact or complete_data.carries(target):
        return _Plan(given, None, 1)
    if not slow.any():  # a new sequence then changes little, and costs more than all the rest
        return _Plan(given, None, 2)
    return _Plan(given, Slow(point, axes[:, slow], np.linalg.inv(axes)[slow]), 1)


def _scattered(start: Estimate, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw, or nearer if the posterior falls off a cliff there."""
    offset = 2 * (rng.choice(np.concatenate(start.draws)) - start.point)
    floor = log_posterior(start.target, start.point[None])[0] - 4 * len(offset) - 10
    for _ in range(20):
        if log_posterior(start.target, start.point[None] + offset)[0] > floor:
            break
        offset /= 2
    return start.point + offset
