"""The surrogate backend: Metropolis-Hastings on a GP emulator of a noisy or costly likelihood.

The work is a sequence of rounds. The first ones fill a Sobol design. In each later one, the
emulator is fitted, a batch of chains runs on it, and the model is evaluated where each chain finds
the emulator too uncertain. Once the emulator is accurate enough, it is frozen and the reported
chains run on it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special
from scipy.stats import qmc

from movezoo.inference import passes, pointwise
from movezoo.inference.backend import Backend, needs_set_states
from movezoo.inference.emulator import exploration, metropolis
from movezoo.inference.emulator.gaussian_process import (
    Emulation,
    Emulator,
    Evaluations,
    Settings,
    emulate,
    predict,
)
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution import batches
from movezoo.inference.execution.checkpoints import NOWHERE, Checkpoint
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.optimise.mode import laplace_approximation
from movezoo.inference.optimise.objective import prior_box
from movezoo.inference.progress import announce
from movezoo.inference.structure import Structure
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.errors import InputError

MOST_FREE = 10
TOLERANCE = 0.1
"""Nats of root mean square error over the posterior, at which refinement stops."""
_BATCH = 8  # evaluations in a round, for each parameter
_DESIGN_ROUNDS, _MOST_ROUNDS, _CALM_ROUNDS, _PATIENCE = 6, 96, 5, 10
_HOTTEST = 3.0  # the highest temperature of the refining chains, which lets them reach the tails
_NO_LIKELIHOOD = (
    "the model diverges or cannot produce these observations. Check the data's units and any "
    "fixed values"
)


@dataclass
class _Progress:
    """The state that is carried from round to round, and checkpointed."""

    seen: Evaluations
    kinds: np.ndarray  # (n,) why each point was evaluated
    settings: Settings
    errors: list[float]  # of the emulator before each round, in nats; infinite during the design
    uneventful: int = 0  # rounds since an unexpected region of high density was last found

    @property
    def searched(self) -> bool:
        return self.uneventful >= _CALM_ROUNDS

    @property
    def finished(self) -> bool:
        lately = self.errors[-_CALM_ROUNDS:]  # each is noisy, as it comes from a few short chains
        calm = self.searched and max(lately) < 2 * TOLERANCE and np.median(lately) < TOLERANCE
        return bool(calm) or self.stalled or len(self.errors) == _MOST_ROUNDS

    @property
    def stalled(self) -> bool:
        """Whether the error is falling slowly, and is too large for the remaining rounds to fix."""
        errors = np.array(self.errors)[np.isfinite(self.errors)]
        if len(errors) < 2 * _PATIENCE:
            return False
        before, lately = (np.median(x) for x in np.split(errors[-2 * _PATIENCE :], 2))
        at_last = lately * np.sqrt(len(self.errors) / _MOST_ROUNDS)
        return bool(lately > 0.7 * before and at_last > 4 * TOLERANCE)


def surrogate(
    target: Target,
    seed: int,
    *,
    chains: int = 4,
    draws: int = 1000,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """Sample an approximation to the posterior from few evaluations of the likelihood."""
    structure = target.structure
    target = replace(target, seed=int(seed)) if structure.simulated else target
    centre, spread = prior_box(target)
    frame, mode = (centre, np.diag(spread)), None
    if structure.hidden:  # hidden states bring many modes, and cut-offs that must be chosen first
        mode = checkpoint.estimate(
            "mode", target, lambda: laplace_approximation(target, seed, True)
        )
        target, frame = mode.target, (mode.point, 2 * np.linalg.cholesky(mode.spread))
    if not structure.free:
        if not np.isfinite(_evaluate(target, np.zeros((1, 0))).values).all():
            raise InputError(f"With every parameter fixed, {_NO_LIKELIHOOD}.")
        none = np.zeros((0, 0))
        return mode or Estimate(target, centre, np.zeros((chains, draws, 0)), none, none, True)

    def begin() -> _Progress:
        """Data that the model cannot produce are refused here, and so leave no checkpoint."""
        empty = Evaluations(np.zeros((0, structure.free)), *np.zeros((3, 0)))
        first = _Progress(empty, np.zeros(0, int), Settings.first(structure.free), [])
        while np.isfinite(first.seen.values).sum() < _BATCH * structure.free:
            _advance(target, frame, seed, first)
        return first

    progress = checkpoint.state("rounds", begin)
    while True:
        while not progress.finished:
            _advance(target, frame, seed, progress)
            checkpoint.save_if_due()
        checkpoint.save()

        announce("Sampling from the emulator")
        emulator, _ = emulate(progress.seen, progress.settings, 2 * _BATCH * structure.free)
        rng = np.random.default_rng([seed, _MOST_ROUNDS])
        points, accepted = _sample(target, emulator, chains, draws, rng)
        flat = np.concatenate(points)
        missed = emulator.temperature * predict(emulator, flat[:: len(flat) // 4000 + 1]).error
        if missed >= 2 * TOLERANCE:  # these longer chains found errors that the rounds did not
            progress.errors[-1] = missed
        if progress.finished:
            break

    seen, kinds, from_prior = progress.seen, progress.kinds, np.diag(spread**-2.0)
    faults = _faults(emulator, missed, progress)
    record = {
        "simulations": len(kinds),
        "failed": int(np.isinf(seen.values).sum()),
        **{name: int((kinds == k).sum()) for k, name in enumerate(metropolis.KINDS)},
        "emulator_error": missed,
    }
    return Estimate(
        target,
        mode.point if mode else np.median(flat, axis=0),
        points,
        np.linalg.pinv(np.atleast_2d(np.cov(flat.T)), hermitian=True) - from_prior,
        from_prior,
        not faults,
        faults + (mode.warnings if mode else []),
        record,
        sampled=True,
        stats={"acceptance_rate": accepted},
        emulation=Emulation(emulator, seen, kinds),
    )


def _advance(
    target: Target, frame: tuple[np.ndarray, np.ndarray], seed: int, progress: _Progress
) -> None:
    """One round. Its randomness depends only on the seed and the round's number."""
    number, (count, free) = len(progress.errors), progress.seen.points.shape
    rng, batch, missed = np.random.default_rng([seed, number]), _BATCH * free, np.inf
    finite = np.isfinite(progress.seen.values).sum()
    if number < _DESIGN_ROUNDS or finite < batch:
        if number == _MOST_ROUNDS - 1 or (number == _MOST_ROUNDS // 3 and not finite):
            raise InputError(
                f"At {count - finite:,} of {count:,} points spread over the priors, "
                f"{_NO_LIKELIHOOD}, or give narrower priors."
            )
        if not number:
            announce("Evaluating the design")
        points, kinds = _design(frame, seed, count, batch), np.full(batch, metropolis.DESIGN)
    else:
        emulator, progress.settings = emulate(progress.seen, progress.settings, 2 * batch)
        points, kinds, missed = _explore(target, emulator, batch, rng)
        if not number % 6:
            how = (
                f"within {missed:.2g} nats"
                if emulator.temperature == 1
                else "still seeking the peak"
            )
            announce(f"Refining the emulator: {count:,} evaluations, {how}")
    new = _evaluate(target, points)
    usual = np.isfinite(missed) and not exploration.finds_new_peak(emulator, progress.seen, new)
    progress.uneventful = progress.uneventful + 1 if usual else 0
    both = zip(progress.seen, new, strict=True)
    progress.seen = Evaluations(*map(np.concatenate, both))
    progress.kinds = np.r_[progress.kinds, kinds]
    progress.errors.append(missed)


def _evaluate(target: Target, points: np.ndarray) -> Evaluations:
    """Evaluate the model at (n, free) points. A non-finite result becomes minus infinity."""
    if target.seed is None:
        values = np.array(thread_map(partial(passes.value, target), points))
        variances = np.zeros(len(points))
    else:
        each, variances = batches.simulate(target, points)
        values = each.sum(axis=1)
    finite = np.isfinite(values) & np.isfinite(variances)
    found = np.where(finite, values, -np.inf), np.where(finite, variances, 0.0)
    return Evaluations(points, *found, np.asarray(pointwise.log_prior(target, points)))


def _design(frame: tuple[np.ndarray, np.ndarray], seed: int, done: int, count: int) -> np.ndarray:
    """The next points of one Sobol sequence, spread like a normal with this centre and axes."""
    centre, axes = frame
    cube = qmc.Sobol(len(centre), rng=seed).random_base2((done + count).bit_length())
    return centre + special.ndtri(cube[done : done + count].clip(1e-6, 1 - 1e-6)) @ axes.T


def _explore(
    target: Target, emulator: Emulator, batch: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Choose the next points to evaluate. Returns them, their kinds, and the emulator's error.

    Each chain runs on its own draw of the GP, as in Thompson sampling, so some go wherever the peak
    might be. Once the emulator is accurate on average, points in the tails and exploration points
    replace most of the chains' choices.
    """
    heats = (_HOTTEST ** np.linspace(-0.5, 1, 5 * batch // 8)).clip(1)
    chains = metropolis.start(emulator, heats, rng)
    chains = chains._replace(noise=rng.normal(size=chains.noise.shape))
    _, path = metropolis.walk(target, emulator, chains, emulator.axes, rng, adapt=True)
    missed = predict(emulator, np.concatenate(path.points[heats == 1, 100::4])).error
    if emulator.temperature > 1:  # its own error then misleads, as noise may be hiding the peak
        missed = emulator.temperature * max(missed, 1.0)
    points, kinds = metropolis.refinements(emulator, path, rng)
    if missed < TOLERANCE:
        tails = exploration.tails(emulator, np.concatenate(path.points[:, 100::4]), batch // 4, rng)
        points = np.vstack([points[::5], tails])
        kinds = np.r_[kinds[::5], [metropolis.RANDOM] * len(tails)]
    scouts = exploration.exploration_points(emulator, batch - len(points), rng)
    return np.vstack([points, scouts]), np.r_[kinds, [metropolis.RANDOM] * len(scouts)], missed


def _sample(
    target: Target, emulator: Emulator, count: int, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(chain, draw, free) points, and the (chain, draw) share of steps accepted before each.

    The proposals' shape and size and the thinning adapt to the chains so far, and are then held.
    """
    chains, axes = metropolis.start(emulator, np.ones(count), rng), emulator.axes
    thin = 4 * len(axes)
    for kept, adapt in [(250, True)] * 3 + [(draws, False)]:
        points, accepted = [], []
        for done in range(0, kept * thin, metropolis.STEPS):
            chains, path = metropolis.walk(target, emulator, chains, axes, rng, adapt)
            points.append(path.points[:, (thin - 1 - done) % thin :: thin].copy())
            accepted.append(path.accepted)
        found = np.hstack(points)[:, :kept]
        if adapt:
            spread = np.atleast_2d(np.cov(np.concatenate(found).T)) + 1e-4 * axes @ axes.T
            both = np.dstack([found, (found - found.mean(axis=(0, 1))) ** 2])
            moves = np.mean(np.diff(both, axis=1) ** 2, axis=(0, 1))
            lag = 1 - moves / 2 / both.var(axis=(0, 1)).clip(1e-300)
            # Thin enough to bring the autocorrelation of the draws, and of their squares, to 0.2.
            thin = int(np.clip(1.6 * thin / -np.log(lag.clip(0.1, 0.999).max()), 4, 400))
            axes = np.linalg.cholesky(spread)
            # A chain that ended in a narrow region would keep steps too short to leave it.
            chains = chains._replace(log_steps=np.full(count, np.median(chains.log_steps)))
    return found, np.hstack(accepted)[:, : draws * thin].reshape(count, draws, thin).mean(axis=2)


def _faults(emulator: Emulator, missed: float, progress: _Progress) -> list[Caution]:
    opening = f"The fit did not converge: after {len(progress.kinds):,} evaluations the emulator"
    if emulator.temperature == 1 and missed < 2 * TOLERANCE:
        unsearched = Caution(
            "not_converged",
            f"{opening} was still finding high likelihoods where it expected none, so the "
            "intervals may be too narrow.",
            "Fix a parameter, or narrow the priors.",
        )
        return [] if progress.searched else [unsearched]
    how = (
        f"still errs by about {missed:.2g} nats where the posterior is"
        if emulator.temperature == 1
        else "has not found a steady peak"
    )
    return [
        Caution(
            "not_converged",
            f"{opening} {how}. The likelihood is too noisy or too rough.",
            "See that the model suits the data, then give each simulation more effort, fix a "
            "parameter, or narrow the priors.",
        )
    ]


def _refuse(structure: Structure) -> str | None:
    if structure.simulated and structure.states:
        return "cannot fit a model with both hidden states and a simulated site"
    if structure.pooled:
        return "cannot pool: every individual's effect would be one more dimension to emulate"
    if structure.free > MOST_FREE:
        return (
            f"emulates at most {MOST_FREE} free parameters, and this model has {structure.free}, "
            "unless you fix some with --set"
        )
    return None


BACKEND = Backend("surrogate", surrogate, (needs_set_states, _refuse))
