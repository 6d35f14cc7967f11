"""Choosing the forward filter's cut-offs, and measuring the truncation error that they cause.

The error is measured against a reference filter whose cut-offs are four times as high.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from movezoo.inference import passes
from movezoo.inference.execution.windows import SHORTEST, cut
from movezoo.inference.filters import kalman
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.forward import in_effect
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution

_MOST_DETAIL, _MOST_DEPTH = 192, 2**16

type Refit = Callable[[Target, np.ndarray], tuple[np.ndarray, float]]
"""Given a target with higher cut-offs and the last point, a new point and its log likelihood."""


class Check(NamedTuple):
    """The truncation error in the log likelihood, and the largest that is accepted, in nats."""

    error: float
    tolerance: float

    @property
    def holds(self) -> bool:
        return self.error <= self.tolerance

    def warnings(self) -> list[Caution]:
        if self.holds:
            return []
        return [
            Caution(
                "truncation",
                "Even at their highest, the filter's cut-offs move the log likelihood by "
                f"{self.error:.2g} nats. This happens when fixes are so frequent that each adds "
                "little, and matters when models are compared.",
                "Keeping fewer fixes avoids it.",
            )
        ]


def first_guess(target: Target) -> Target:
    """The target with a depth of at least four times the shortest bout that the model allows.

    The hazard is constant beyond the depth, so with less a run might never become old enough to
    end.
    """
    hidden = target.structure.hidden
    if hidden is None:
        return target
    shortest = getattr(hidden.chain, "shortest", 0.0)
    rows = shortest / target.data.clock.interval() if isinstance(shortest, int | float) else 0
    depth = int(np.clip(2 ** np.ceil(np.log2(4 * rows + 1)), target.cutoffs.depth, _MOST_DEPTH))
    return target.with_cutoffs(target.cutoffs._replace(depth=depth))


def coarse(target: Target) -> Target | None:
    """The target with much lower cut-offs for the early optimisation, or None if not worthwhile.

    It repays its compilation only on long data with Kalman filters that merge (`kalman.merges`).
    Those cost the most, and lose the least from a short memory, since merging preserves moments.
    """
    hidden = target.structure.hidden
    if hidden and hidden.chain.states > 1 and kalman.merges(hidden) and target.rows > SHORTEST:
        return target.with_cutoffs(target.cutoffs._replace(detail=8, memory=4))
    return None


def _has_seams(target: Target) -> bool:
    """Whether the rows are split into several windows, which overlap by the filter's depth."""
    return target.local and len(cut(target)[0]) > 1


def truncates(target: Target) -> bool:
    """Whether the cut-offs can affect this target's log likelihood."""
    hidden = target.structure.hidden
    remembers = hidden and hidden.chain.states > 1 and (hidden.chain.ages or hidden.recursive)
    return bool(remembers or _has_seams(target))


def reference_log_likelihood(target: Target, point: np.ndarray) -> float:
    """The log likelihood with each cut-off multiplied by four. Doubling can agree by accident."""
    return passes.value(target.with_cutoffs(Cutoffs(*(4 * c for c in target.cutoffs))), point)


def _review(target: Target, point: np.ndarray, value: float) -> tuple[Check, Target | None]:
    """Check the log likelihood `value`. On failure, also give a target with higher cut-offs.

    That target is None if the check passes, or if the cut-offs cannot usefully be raised.
    """
    hidden = target.structure.hidden
    if not (hidden and truncates(target)):
        return Check(0.0, 0.0), None
    # The error is a sum of small terms of either sign, so it grows as the root of their number.
    tolerance = 0.08 * max(1.0, np.sqrt(target.rows / 25_000))
    reference = reference_log_likelihood(target, point)
    check = Check(abs(value - reference), tolerance)
    if check.holds:
        return check, None

    (depth, detail, memory), seams = target.cutoffs, _has_seams(target)
    finer = Cutoffs(min(4 * depth, _MOST_DEPTH), detail, memory)
    if (
        not (hidden.chain.ages or seams)
        or depth == _MOST_DEPTH
        or abs(passes.value(target.with_cutoffs(finer), point) - reference) > tolerance / 2
    ):
        factor = 4 if check.error > 100 * tolerance else 2
        finer = Cutoffs(finer.depth, *(min(factor * c, _MOST_DETAIL) for c in (detail, memory)))
        if finer[1:] == (detail, memory):
            return check, None
    same = not seams and in_effect(finer, hidden) == in_effect(target.cutoffs, hidden)
    return check, None if same else target.with_cutoffs(finer)


def refine(
    target: Target, point: np.ndarray, value: float, refit: Refit
) -> tuple[Target, np.ndarray, Check]:
    """Raise the cut-offs until the truncation error is within tolerance, or they reach a limit.

    Returns the last target, the point that `refit` gave for it, and the last check.
    """
    while True:
        check, finer = _review(target, point, value)
        if finer is None:
            return target, point, check
        target, (point, value) = finer, refit(finer, point)


def refine_at(target: Target, point: np.ndarray) -> tuple[Target, Check]:
    """As `refine`, but without optimising again: `point` stays fixed."""

    def held(target: Target, point: np.ndarray) -> tuple[np.ndarray, float]:
        return point, float(passes.terms(target, point).sum())

    target, _, check = refine(target, *held(target, point), held)
    return target, check
