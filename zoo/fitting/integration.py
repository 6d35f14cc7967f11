"""Check the Monte Carlo error of an integral over available points, and refit until it is small."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from movezoo.inference import passes
from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.objective import no_evidence
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.places.availability import AVAILABLE, MOST_POINTS, OPTION

TOLERANCE = 0.3  # standard deviations, for the parameter that moves most
_MOST = 400  # points for each step, beyond which there is no refit


def refined(
    estimate: Estimate,
    bound: Callable[[dict[str, int]], Target],
    estimated: Callable[[Target], Estimate] | None,
) -> Estimate:
    """The estimate, or one with more points, with a note or a warning that gives its error.

    The error is the Newton step to the mode under twice as many points, drawn afresh.

    Args:
        estimate: of any model. It is returned as it is if the model has no such integral.
        bound: binds the model again with these further settings.
        estimated: fits a target, or is None if the fit cannot be repeated.
    """
    while AVAILABLE in getattr(estimate.target.data, "derived", {}) and len(estimate.point):
        target = estimate.target
        count, most = dict(target.options)[OPTION], MOST_POINTS // target.rows
        announce("Checking the integral over the available habitat")
        more = min(2 * count, most)
        finer = bound({OPTION: more - (more == count)}).with_cutoffs(target.cutoffs)
        error = _shift(estimate, finer)
        if error > TOLERANCE and estimated and count < more <= _MOST:
            announce(f"Fitting again with {more} points for each step")
            estimate = estimated(finer)
            continue
        fact = (
            f"Each step is compared with {count} available points. With {more} new ones, no "
            f"estimate moves by more than {error:.2f} of its standard deviation."
        )
        estimate = replace(estimate, record=estimate.record | {"integration_error": error})
        if error <= TOLERANCE:
            return replace(estimate, notes=[*estimate.notes, fact])
        advice = f"That Monte Carlo error is not small. Give more with --set {OPTION}=."
        caution = Caution("rough_integral", fact, advice)
        return replace(estimate, warnings=[*estimate.warnings, caution])
    return estimate


def _shift(estimate: Estimate, other: Target) -> float:
    evidence = no_evidence(other, other.structure.states)
    slopes = [passes.gradient(t, estimate.point, evidence)[1] for t in (other, estimate.target)]
    step = estimate.covariance @ np.subtract(*slopes)
    return float(abs(step / np.sqrt(np.diag(estimate.spread))).max())
