"""Running chains of blocked Gibbs sweeps for conjugate models, and storing their draws."""

from collections.abc import Callable
from threading import Lock

import numpy as np

from movezoo.inference.conjugate import sweeps
from movezoo.inference.conjugate.sweeps import Position
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.checkpoints import Checkpoint
from movezoo.inference.mcmc.driver import Sampler, run_chains
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

_MOST_STATES_KEPT, _MOST_TERMS_KEPT = 10**9, 25_000_000


type _State = tuple[Position, np.random.Generator]


def usual_draws(rows: int) -> int:
    """The default number of draws in a chain, which is lower for long data."""
    return int(np.clip(5_000_000 // rows, 200, 500))


def refuse_too_many(rows: int, chains: int, draws: int) -> None:
    """Raise an `InputError` if the sampled state sequences would be too large to store."""
    if rows * chains * draws > _MOST_STATES_KEPT:
        raise InputError(
            f"Every draw's states are kept, and {chains} chain(s) of {draws:,} draws of {rows:,} "
            f"rows pass the limit of {_MOST_STATES_KEPT:,}. Lower --draws, or fit part of the data "
            "and decode the rest."
        )


def compile_ahead(target: Target) -> None:
    """Compile both halves of a sweep, so that threads do not each do so."""
    announce("Compiling the sampler")
    rng, blank = np.random.default_rng(0), target.only(np.zeros(target.rows, bool))
    sweeps.sample_parameters(blank, sweeps.sample_states(blank, sweeps.neutral(blank), rng), rng)


def sample(
    target: Target,
    starts: Callable[[], list[Position]],
    rng: np.random.Generator,
    chains: int,
    draws: int,
    checkpoint: Checkpoint,
) -> Estimate:
    """Run a chain from each start. The draws' states are not yet matched with one another."""
    warm_up = draws // 5
    learning = Lock()  # threads that both run small NumPy calls only slow each other down
    with_terms = chains * draws * target.rows <= _MOST_TERMS_KEPT

    def begin() -> list[_State]:
        return list(zip(starts(), rng.spawn(chains), strict=True))

    def step(state: _State, _: int) -> tuple[_State, dict[str, np.ndarray]]:
        position, rng = state
        seen = sweeps.sample_states(target, position, rng)
        terms = seen.terms.astype(np.float32) if with_terms else seen.terms.sum()[None]
        found = {"/point": seen.position.point, "/states": seen.states, "/terms": terms}
        kept = {name: np.array(value) for name, value in (found | seen.reported).items()}
        with learning:
            return (sweeps.sample_parameters(target, seen, rng).position, rng), kept

    _, kept = run_chains(Sampler(begin, step), warm_up, draws, checkpoint)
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
