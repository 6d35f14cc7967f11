"""Bind a model with the defaults that depend on the data, using short trial fits where needed.

Trial fits decide whether location errors are heavy-tailed, and whether steps are cut into parts.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from movezoo.binding import knowledge
from movezoo.binding.bind import bind
from movezoo.binding.refusals import refuse_unfit_data
from movezoo.catalogue import Model
from movezoo.gaps.choice import candidates
from movezoo.gaps.filling import PARTS
from movezoo.inference import passes
from movezoo.inference.decoding import sequences_each
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.execution.windows import SHORTEST
from movezoo.inference.optimise import starts
from movezoo.inference.optimise.mode import objective_for
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.emissions.wild_fixes import WILD_FIXES, with_wild_fixes
from movezoo.models.parts.unobserved import holds_fix

_STRETCHES = 4
_CLEAR_GAIN = 3.0  # the gain in log likelihood, in nats, that counts as clearly better


def bound(
    model: Model,
    data: Any,
    settings: Mapping[str, Any],
    priors: Any,
    seed: int | None = None,
    check: Callable[[Target], Any] = refuse_unfit_data,
) -> Target:
    """`bind`, with any rows that `fill_gaps` adds.

    Trial fits are only made with a `seed`, and only once `check` has raised no error.
    """
    data, settings = knowledge.with_known_spans(model, data, settings)
    chooses = not model.own and {**model.defaults, **settings}.get("errors") == "auto"
    if chooses and _names_wild(settings, priors):
        settings = {**settings, "errors": "heavy"}
    binding = partial(bind, model, settings=settings, priors=priors)
    data, finer = candidates(model, data, settings)
    target = binding(data)
    hidden, free = target.structure.hidden, target.structure.free
    if seed is None or model.own or not (hidden and hidden.recursive and free):
        return target
    check(target)
    tested = target.data.derived.get(WILD_FIXES)
    if tested and not tested.labels and _errors_are_heavy(target, binding, seed):
        target, finer = binding(with_wild_fixes(data)), finer and with_wild_fixes(finer)
    if finer is None:
        return target
    announce("Checking whether behaviour changes within steps")
    cut = binding(finer)
    whole, parts = (_trial(_sample(each, SHORTEST // PARTS), seed)[1] for each in (target, cut))
    # Animals can switch between fixes, so keep whole steps only if they fit clearly better.
    return target if whole > parts + _CLEAR_GAIN else cut


def _names_wild(settings: Mapping[str, Any], priors: Any) -> bool:
    """Whether a parameter of heavy errors is fixed or pooled, or has a prior or a formula."""
    names = {*settings, *(priors or ()), *re.findall(r"\w+", str(settings.get("pooled")))}
    return bool(names & {"wild_error", "wild_share", "argos_wild_error"})


def _errors_are_heavy(target: Target, binding: Callable[[Any], Target], seed: int) -> bool:
    """Whether normal errors leave outliers in the residuals, and heavy tails fit far better."""
    announce("Checking the location errors")
    fixes = SHORTEST * len(_fixes(target)) // target.rows
    sample = _sample(target, fixes)
    point, normal = _trial(sample, seed)
    if not np.isfinite(normal):
        return False
    found = passes.checks(sample, point, sequences_each(target))
    rows = np.intersect1d(_fixes(sample), np.flatnonzero(found.scored))
    outliers = (abs(special.ndtri(found.quantiles[rows, :2])) > 4).any(axis=1).sum()
    if outliers <= 2 + len(rows) / 1000:
        return False
    heavy = _sample(binding(with_wild_fixes(target.data)), fixes)
    return _trial(heavy, seed)[1] > normal + 2 * _CLEAR_GAIN


def _fixes(target: Target) -> np.ndarray:
    return np.flatnonzero(holds_fix(target.data))


def _sample(target: Target, most: int) -> Target:
    """The target on a few stretches of the data, with at most `most` fixes in all.

    They hold the same fixes however the steps are cut into parts.
    """
    if len(fixes := _fixes(target)) <= most:
        return target
    length = most // _STRETCHES
    firsts = np.linspace(0, len(fixes) - length, _STRETCHES).astype(int)
    spans = [np.arange(fixes[first], fixes[first + length - 1] + 1) for first in firsts]
    return target.take(np.concatenate(spans))


def _trial(target: Target, seed: int) -> tuple[np.ndarray, float]:
    """The better point from two short optimisations of the posterior, and its log likelihood."""
    objective = objective_for(target, use_prior=True)
    rng = np.random.default_rng(seed)
    climbs = thread_map(starts.climber(objective, rng), enumerate(rng.spawn(2)))
    point, _ = min(climbs, key=lambda each: each[1])
    return point, objective.log_likelihood(point)
