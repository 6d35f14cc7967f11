"""Monte Carlo EM: Algorithm 1 of Campioni (2024), with the prior in the objective.

Each iteration moves one batch's states with the kernel and takes one gradient step on their
complete-data density. The exact likelihood chooses among starts, judges where the climb stopped
and gives the intervals. It never moves the estimate of the climb.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from movezoo.inference import complete, cutoffs, labels, starts
from movezoo.inference.estimate import Estimate
from movezoo.inference.kernels.catalogue import find_kernel
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.kernels.posterior import IMPOSSIBLE
from movezoo.inference.minibatches import Batch, join, minibatches
from movezoo.inference.mode import NO_START, from_curvature, objective_for
from movezoo.inference.objective import WALL, Objective, side_by_side
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

IMPROVEMENT = 1e-4
"""The share of the objective that counts as an improvement."""
PATIENCE = (50, 100, 200, 400, 800)
"""Passes over the data with no improvement that stop the climb. While the estimate is further
from the mode than `CLOSE` standard deviations, the climb resumes with the next."""
CLOSE, CLOSE_ENOUGH = 0.2, 0.4
SAMPLES = 200
_STARTS, _TRIAL, _RESCALE = 3, 30, 30

# Steps are in standard deviations given the states. With an `eps` of 1, a small gradient gives
# the step of EM itself, and a large one a step of bounded length.
_ADAM = optax.scale_by_adam(b1=0.7, b2=0.99, eps=1.0)
_adam_init, _adam_update = jax.jit(_ADAM.init), jax.jit(_ADAM.update)


def mcem(target: Target, seed: int, *, kernel: str | Kernel = "exact") -> Estimate:
    """The posterior mode by Monte Carlo EM, and state sequences drawn there."""
    kernel, rng = find_kernel(kernel), np.random.default_rng(seed)
    objective = objective_for(target, use_prior=True)
    climb = _best_start(objective, kernel, rng)
    for patience in PATIENCE:
        announce(f"Climbing until {patience} passes bring no improvement")
        point = climb.until_level(patience)
        announce("Checking the filter's short cuts and measuring the curvature")
        while True:
            check, finer = cutoffs.review(objective.target, point, objective.log_likelihood(point))
            if finer is None:
                break
            objective = climb.objective = objective.on(finer)
        hessian = objective.curvature(point)
        distance = _distance(objective, point, hessian)
        if distance < CLOSE:
            break

    announce("Drawing state sequences")
    sequences, path = climb.sequences(point), np.array(climb.points)
    order = labels.ordering(objective, point)
    if order is not None and not np.allclose(labels.relabel(objective.target, point, order), point):
        point, *rest = (labels.relabel(objective.target, x, order) for x in (point, *path))
        path, sequences = np.array(rest), np.argsort(order).astype(np.int8)[sequences]
        hessian = objective.curvature(point)

    estimate, warnings = from_curvature(objective, point, hessian, rng), check.warnings()
    converged = estimate.converged and distance < CLOSE_ENOUGH
    if not converged:
        where = f"about {distance:.2g} standard deviations from" if estimate.converged else "off"
        other = "" if kernel.name == "exact" else "the exact kernel, "
        warnings.append(
            f"The fit did not converge: after {len(path)} iterations Monte Carlo EM stopped "
            f"{where} a peak, so do not trust the estimates or their intervals. Try {other}fewer "
            "states, or the laplace method."
        )
    record = {
        "kernel": kernel.name,
        "acceptance": complete.acceptance(climb.counts),
        "iterations": len(path),
        "batches": len(climb.batches),
        "distance_from_mode": distance if np.isfinite(distance) else None,
        "short_cut_error": check.error,
    }
    return replace(
        estimate,
        converged=converged,
        warnings=warnings,
        record=record,
        sequences=sequences[None],
        path=(path, np.array(climb.values)),
    )


class _Climb:
    """One run of the algorithm, with its history."""

    def __init__(
        self,
        objective: Objective,
        batches: list[Batch],
        kernel: Kernel,
        point: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.objective, self.batches, self.kernel = objective, batches, kernel
        self.point, self.rng, self.passes = point, rng, 0
        self.states = [complete.begin(kernel, batch.target, point, rng) for batch in batches]
        self.latest = [self._density(b, point)[0] for b in range(len(batches))]
        self.points: list[np.ndarray] = []
        self.values: list[float] = []
        self.counts: list[Counts] = []

    def _density(self, b: int, point: np.ndarray) -> tuple[float, np.ndarray]:
        target, count = self.objective.target, len(self.batches)
        return complete.finite(*_share(target, self.batches[b], self.states[b], count, point))

    def _move(self, b: int) -> None:
        target = self.batches[b].target.with_cutoffs(self.objective.target.cutoffs)
        self.states[b], counts = complete.advance(
            self.kernel, target, self.point, self.states[b], self.rng
        )
        self.counts.append(counts)

    def _descent(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return 0.0, -np.sum([self._density(b, point)[1] for b in range(len(self.batches))], axis=0)

    def one_pass(self) -> float:
        """An E step and an M step on each batch. Returns the objective."""
        count, objective = len(self.batches), self.objective
        if self.passes % _RESCALE == 0:
            self.scale = objective.scale(objective.curvature(self.point, self._descent), 0.25)
            self.moments = _adam_init(self.point)
        self.passes += 1
        for b in self.rng.permutation(count):
            self._move(b)
            self.latest[b], slope = self._density(b, self.point)
            if self.latest[b] == -np.inf and self.points:
                self.point = self.points[-1]
                continue
            self.points.append(self.point)
            self.values.append(sum(self.latest))
            step, self.moments = _adam_update(count * slope @ self.scale, self.moments)
            self.point = self.point + self.scale @ np.asarray(step) / np.sqrt(count)
        return sum(self.latest)

    def average(self, passes: int) -> np.ndarray:
        """The mean of the latest iterates, which takes out most of their Monte Carlo noise."""
        return np.mean(self.points[-passes * len(self.batches) :], axis=0)

    def until_level(self, patience: int) -> np.ndarray:
        best, waited = self.one_pass(), 0
        while waited < patience:
            value, waited = self.one_pass(), waited + 1
            if value > best + IMPROVEMENT * abs(best):
                best, waited = value, 0
        return self.average(patience)

    def sequences(self, point: np.ndarray) -> np.ndarray:
        """The sampling phase, with the parameters held at `point`."""
        self.point, drawn = point, []
        for _ in range(min(SAMPLES, complete.how_many_to_keep(1, len(self.objective.evidence)))):
            for b in range(len(self.batches)):
                self._move(b)
            drawn.append(join(self.batches, self.states))
        return np.array(drawn)


@jax.jit
def _share(whole: Target, batch: Batch, states: Array, count: int, point: Array) -> tuple:
    """A batch's share of the complete-data density, and its gradient."""

    def share(point: Array) -> Array:
        run = whole.run(point)
        terms = complete.posterior_of(batch.target.run(point)).terms(states.astype(int))
        common = run.log_prior + run.plain_log_likelihood()
        return (
            jnp.where((batch.rows >= 0) & (terms > IMPOSSIBLE), terms, 0.0).sum() + common / count
        )

    return jax.value_and_grad(share)(point)


def _best_start(objective: Objective, kernel: Kernel, rng: np.random.Generator) -> _Climb:
    """Climb a little from each hinted start, and keep the climb that stands highest."""
    announce("Trying starts")
    small = objective.on(starts.subsample(objective.target, rng))
    points = [starts.hinted(small, number, rng) for number in range(_STARTS)]
    points = [point for point in points if np.isfinite(objective(point)[0])]
    if not points:
        raise InputError(NO_START)
    batches = minibatches(objective.target, points[0])

    def trial(start: tuple[np.ndarray, np.random.Generator]) -> tuple[float, _Climb]:
        climb = _Climb(objective, batches, kernel, *start)
        for _ in range(_TRIAL):
            climb.one_pass()
        return objective(climb.average(_TRIAL // 3))[0], climb

    def trials(points: list[np.ndarray]) -> list[tuple[float, _Climb]]:
        return side_by_side(trial, zip(points, rng.spawn(len(points)), strict=True))

    best = min(trials(points), key=lambda result: result[0])
    swapped = trials(starts.other_labellings(objective, best[1].point))
    return min([best, *swapped], key=lambda result: result[0])[1]


def _distance(objective: Objective, point: np.ndarray, hessian: np.ndarray) -> float:
    """The longest entry of a Newton step to the mode, in posterior standard deviations."""
    value, slope = objective(point)
    scale = objective.scale(hessian, widest=WALL / 2)
    lengths = abs(scale @ (slope @ scale)) / np.linalg.norm(scale, axis=1)
    return float(lengths.max(initial=0.0)) if np.isfinite(value) else np.inf
