"""Markov chains of sweeps, and what they keep."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from movezoo.inference.conjugate import sweeps
from movezoo.inference.conjugate.sweeps import Position
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.checkpoints import Checkpoint
from movezoo.inference.execution.threads import side_by_side
from movezoo.inference.progress import Counter, announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

_AT_ONCE = 10  # sweeps between reports, and so between chances to interrupt or save
_MOST_STATES_KEPT, _MOST_TERMS_KEPT = 10**9, 25_000_000


@dataclass
class _Chain:
    position: Position
    rng: np.random.Generator
    iteration: int = 0
    kept: dict[str, list[np.ndarray]] = field(default_factory=dict)


def usual_draws(rows: int) -> int:
    return int(np.clip(5_000_000 // rows, 200, 500))


def refuse_too_many(rows: int, chains: int, draws: int) -> None:
    if rows * chains * draws > _MOST_STATES_KEPT:
        raise InputError(
            f"Every draw's states are kept, and {chains} chain(s) of {draws:,} draws of {rows:,} "
            f"rows pass the limit of {_MOST_STATES_KEPT:,}. Lower --draws, or fit part of the data "
            "and decode the rest."
        )


def compiled(target: Target) -> None:
    """Compile both halves of a sweep, so that threads do not each do so."""
    announce("Compiling the sampler")
    rng, blank = np.random.default_rng(0), target.only(np.zeros(target.rows, bool))
    sweeps.learn(blank, sweeps.look(blank, sweeps.neutral(blank), rng), rng)


def sample(
    target: Target,
    starts: Callable[[], list[Position]],
    rng: np.random.Generator,
    draws: int,
    checkpoint: Checkpoint,
) -> Estimate:
    """Run a chain from each start. The draws' states are not yet matched with one another."""
    warm_up = draws // 5
    learning = Lock()  # threads that both run small NumPy calls only slow each other down

    def begin() -> list[_Chain]:
        found = starts()
        return list(map(_Chain, found, rng.spawn(len(found))))

    def advance(chain: _Chain) -> None:
        for _ in range(min(_AT_ONCE, warm_up + draws - chain.iteration)):
            seen = sweeps.look(target, chain.position, chain.rng)
            if chain.iteration >= warm_up:
                terms = seen.terms.astype(np.float32) if with_terms else seen.terms.sum()[None]
                found = {"/point": seen.position.point, "/states": seen.states, "/terms": terms}
                for name, value in (found | seen.reported).items():
                    chain.kept.setdefault(name, []).append(np.array(value))
            with learning:
                chain.position = sweeps.learn(target, seen, chain.rng).position
            chain.iteration += 1

    made = checkpoint.state("chains", begin)
    with_terms = len(made) * draws * target.rows <= _MOST_TERMS_KEPT
    counter = Counter("Drawing", warm_up + draws)
    while made[0].iteration < warm_up + draws:
        counter.reached(made[0].iteration)
        side_by_side(advance, made)
        checkpoint.save_if_due()
    checkpoint.save()

    kept = {name: np.array([chain.kept[name] for chain in made]) for name in made[0].kept}
    points, sequences, terms = (kept.pop(name) for name in ("/point", "/states", "/terms"))
    flat = np.zeros((points.shape[-1],) * 2)
    return Estimate(
        *(target, np.median(points, axis=(0, 1)), points, flat, flat, True),
        record={"warm_up": warm_up},
        sampled=True,
        sequences=sequences,
        values=kept,
        terms=terms,
    )
