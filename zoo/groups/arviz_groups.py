"""The ArviZ groups of a fit: diagnostics, pointwise log likelihood and predictive draws."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr

from movezoo.binding.inputs import time_unit
from movezoo.catalogue import uses_prior
from movezoo.groups import emulation
from movezoo.groups.context import Context, Part
from movezoo.inference import cutoffs, passes, pointwise
from movezoo.inference.estimate import Estimate
from movezoo.inference.posterior import diagnostics
from movezoo.inference.predictive import draw_data
from movezoo.inference.programs.program import interpreted
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.unobserved import holds_fix
from movezoo.results import grouping
from movezoo.results.parameters import (
    Parameters,
    labelled_draws,
    name_parameters,
    named_path,
    quantities,
)

_DRAWS = "chain", "draw"
JOINT = "joint"
"""The variable in `log_likelihood`, if the model observes more than one site."""


def convergence(context: Context) -> Part:
    """The group `diagnostics`, if Markov chains drew the parameters or the states."""
    if not context.draws:
        return Part()
    estimate, parameters = context.draws.estimate, context.parameters
    if not estimate.sampled and estimate.sequences is None:
        return Part()
    if estimate.sampled and estimate.plain:  # diagnose the chains before any widening
        shape, unit = context.draws.stored.shape[:2], time_unit(context.target.data)
        parameters = name_parameters(estimate.plain, shape, unit)
    found = verdict(estimate, parameters)
    summary = {
        "converged": converged(estimate, found),
        "inference": context.summary["inference"] | found.record,
    }
    return Part({"diagnostics": found.details}, summary, found.warnings)


def optimiser_path(context: Context) -> Part:
    """The group `path`, for the methods that keep their iterates."""
    path = context.draws and context.draws.estimate.path
    return Part({"path": named_path(context.target, *path)}) if path else Part()


def predictive(context: Context) -> Part:
    """The prior and posterior predictive groups, if they were asked for."""
    if not (context.draws and context.draws.predictive):
        return Part()
    _, stored, _, count = context.draws
    seed, observed = context.summary["seed"], context.groups["observed_data"]
    return Part(predictions(context.target, stored, count, seed, observed))


def log_likelihood(context: Context) -> Part:
    """The total log likelihood at the estimate, and the pointwise group if it is not there yet."""
    target, point, structure = context.target, context.point, context.target.structure
    if structure.states:
        by_row = context.groups["decoded"]["log_density"]
        others = float(_without_states(target, point)) if structure.observed else 0.0
        total = others + float(by_row.sum())
    else:
        total = float(passes.terms(target, point).sum())
    groups = {}
    if context.draws and context.draws.scored:
        groups = likelihood(context.draws.estimate, context.draws.stored)
    elif "log_likelihood" not in context.groups:
        scorer = target.accurate if cutoffs.truncates(target) else target
        terms = passes.terms(scorer, point) if structure.observed else by_row.values
        groups = {"log_likelihood": at_estimate(target, terms)}
    return Part(groups, {"log_likelihood": total})


def log_prior(context: Context) -> Part:
    """The group `log_prior`: each free parameter's prior log density at the stored draws."""
    if not (context.draws and context.draws.scored and uses_prior(context.summary)):
        return Part()
    stored = context.draws.stored
    found = _log_priors(context.target.for_priors, np.concatenate(stored))
    values = {name: (_DRAWS, each.reshape(stored.shape[:2])) for name, each in found.items()}
    return Part({"log_prior": _sampled(values)})


@interpreted
def _log_priors(target: Target, points: jax.Array) -> dict[str, jax.Array]:
    def at(point: jax.Array) -> dict[str, jax.Array]:
        run = target.run(point)
        places = {name: run.sites[name].free for name in run.priors}
        free = [name for name, place in places.items() if place and place.stop > place.start]
        return {k: run.priors[k].log_prob(run.values[k]).sum() for k in free} | run.factors

    return jax.vmap(at)(points)


@interpreted
def _without_states(target: Target, point: jax.Array) -> jax.Array:
    return target.run(point).plain_log_likelihood()


def _sampled(values: dict[str, Any], **coords: Any) -> xr.Dataset:
    dataset = xr.Dataset(values, coords)
    return dataset.assign_coords({d: np.arange(dataset.sizes[d]) for d in _DRAWS})


def likelihood(estimate: Estimate, draws: np.ndarray) -> dict[str, xr.Dataset]:
    """The groups `log_likelihood` and `sample_stats`, shaped like the (chain, draw, free) `draws`.

    They use the draws from before any widening, since leave-one-out cross-validation needs draws
    from the model's own posterior.
    """
    announce("Scoring each observation")
    # Resampled draws are not those of `plain` in any order, and cost more than scoring them does.
    resampled = (
        estimate.record.get("resampled") and estimate.record.get("greatest_widening", 1) == 1
    )
    estimate, shape = estimate if resampled else estimate.plain or estimate, draws.shape[:2]
    target, point = estimate.target, estimate.point
    flat = np.concatenate(estimate.draws)[: np.prod(shape)]
    groups = grouping.blocks(target.data, passes.terms(target, point, keep=True) != 0)
    if estimate.emulation:
        values = emulation.pointwise_terms(estimate, flat, groups)
    elif estimate.sampled or resampled:
        values = pointwise.summed(target, flat, groups)
    else:
        values = pointwise.expanded(target, point, flat, estimate.spread, groups)
    if cutoffs.truncates(target):
        values = values + np.bincount(groups + 1, cutoffs.errors(target, point))[1:]
    stats = {
        "lp": (values.sum(axis=1) + np.asarray(pointwise.log_prior(target, flat))).reshape(shape)
    }
    stats |= estimate.stats if estimate.sampled else {}

    values = values.astype(np.float32).astype(float)  # seven digits, which halves the file
    return {
        "log_likelihood": _log_likelihood(target, values.reshape(*shape, -1), groups),
        "sample_stats": _sampled({name: (_DRAWS, value) for name, value in stats.items()}),
    }


def at_estimate(target: Target, each: np.ndarray) -> xr.Dataset:
    """The group `log_likelihood` with a single draw, from the pointwise terms at the estimate."""
    groups = grouping.blocks(target.data, each != 0)
    return _log_likelihood(target, np.bincount(groups + 1, each)[None, None, 1:], groups)


def of_terms(target: Target, each: np.ndarray) -> xr.Dataset:
    """The group `log_likelihood`, from (chain, draw, row) terms in which every row is scored."""
    groups = grouping.blocks(target.data, np.ones(target.rows, bool))
    firsts = np.unique(groups, return_index=True)[1]
    return _log_likelihood(target, np.add.reduceat(each, firsts, axis=-1, dtype=float), groups)


def _log_likelihood(target: Target, values: np.ndarray, groups: np.ndarray) -> xr.Dataset:
    """The group `log_likelihood`, with each term or block labelled by its first row."""
    structure = target.structure
    firsts = np.unique(groups, return_index=True)[1][int(groups.min() < 0) :]
    owners = grouping.observation_of_terms(target.data, len(groups))[groups >= 0]
    dim = "observation" if len(firsts) == np.count_nonzero(np.bincount(owners)) else "block"
    streams = structure.hidden.streams if structure.hidden else {}
    name, *others = [*streams, *structure.observed]
    if others:
        name = JOINT
    elif not target.rows and jnp.shape(structure.observed[name][1]) == firsts.shape:
        # ArviZ pairs the terms with `observed_data` by the name and labels of their axis.
        plate = dict(structure.plates[name]).get(0)
        dim, firsts = plate or f"{name}_dim_0", firsts + bool(plate)
    return _sampled({name: ((*_DRAWS, dim), values)}, **{dim: firsts})


def verdict(estimate: Estimate, parameters: Parameters, advice: str = "") -> diagnostics.Verdict:
    """Convergence diagnostics for whichever of the parameters and states Markov chains drew."""
    announce("Checking convergence")
    of_states, data, hidden = xr.Dataset(), estimate.target.data, estimate.target.structure.hidden
    sequences = estimate.sequences
    if sequences is not None and sequences.shape[1] >= 40 and hidden and hidden.chain.states > 1:
        animal, step = pd.factorize(data.table["id"])[0], data.clock.step
        of_states = diagnostics.state_scores(sequences, hidden.chain.states, step, animal)
    draws = quantities(parameters.posterior) if estimate.sampled else {}
    return diagnostics.judge(draws, estimate.stats.get("diverging"), of_states, advice)


def converged(estimate: Estimate, verdict: diagnostics.Verdict) -> bool:
    """Whether the chains pass their diagnostics, and any optimiser or emulator converged too."""
    exact = estimate.sampled and not estimate.emulation  # so only the chains can fail
    missed = any(each.code == "missed_mode" for each in estimate.warnings)
    return verdict.converged and (exact or estimate.converged) and not missed


def predictions(
    target: Target, draws: np.ndarray, count: int, seed: int, observed: xr.Dataset
) -> dict[str, xr.Dataset]:
    """`prior`, `prior_predictive` and `posterior_predictive`, from each chain's first draws."""
    announce("Drawing predictions")
    draws = draws[:, : -(-count // len(draws))]
    data, sites, shape = target.data, target.structure.sites, draws.shape[:2]

    def drawn(points: list[Any], key: jax.Array) -> Any:
        keys = jax.random.split(key, len(points))
        each = [jax.device_get(draw_data(target, *job)) for job in zip(keys, points, strict=True)]
        return jax.tree.map(lambda *x: np.reshape(x, (*shape, *np.shape(x[0]))), *each)

    def group(values: dict[str, np.ndarray]) -> xr.Dataset:
        for name, value in values.items():
            if observed[name].dtype.kind == "i" and (value % 1 == 0).all():
                value = values[name] = value.astype(int)
            if (missing := observed[name].isnull().values).any():
                value = values[name] = np.where(missing, np.nan, value)
            if isinstance(data, Tracks) and "axis" in observed[name].dims and name in anchored:
                burst, fixes = np.cumsum(data.clock.opens), np.flatnonzero(holds_fix(data))
                first = fixes[np.searchsorted(burst[fixes], burst)]
                # Each simulated burst is moved to start at its real first fix.
                values[name] = value - value[..., first, :] + data.xy[first]
        variables = {k: ((*_DRAWS, *observed[k].dims), v) for k, v in values.items()}
        return _sampled(variables, **{str(k): v for k, v in observed.coords.items()})

    hidden = target.structure.hidden
    streams = hidden.streams if hidden else {}
    anchored = [k for k, s in streams.items() if s.site.remembers and s.site.emission.anchored]
    first, second = jax.random.split(jax.random.key(seed))
    groups = {"posterior_predictive": group(drawn(list(np.concatenate(draws)), first).observations)}
    try:
        prior = drawn([None] * (shape[0] * shape[1]), second)
    except NotImplementedError:  # an improper prior gives no draws
        return groups
    varying = {k: v for k, v in prior.values.items() if np.ptp(v, axis=(0, 1)).any()}
    return groups | {
        "prior": xr.Dataset({k: labelled_draws(sites[k], v) for k, v in varying.items()}),
        "prior_predictive": group(prior.observations),
    }
