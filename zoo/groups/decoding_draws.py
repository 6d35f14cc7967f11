"""Choose and store the few parameter draws that carry parameter uncertainty into decoding."""

from dataclasses import replace

import jax
import numpy as np
import xarray as xr

from movezoo.fitting import new_individuals
from movezoo.inference.decoding import ParameterDraws, parameter_draws_for
from movezoo.inference.estimate import Estimate
from movezoo.inference.pointwise import values_at
from movezoo.inference.target import Target
from movezoo.results.parameters import labelled

GROUP = "decoding_draws"
_CANDIDATES = 2000


def of_estimate(
    estimate: Estimate, uses_prior: bool, seed: int
) -> tuple[ParameterDraws, xr.Dataset]:
    """The draws, and the group that stores them. Both are empty if there is nothing to vary."""
    target, hidden = estimate.target, estimate.target.structure.hidden
    # With no prior and no profile, the draws of an estimate on a boundary reach absurd values.
    absurd = not uses_prior and estimate.profile is None
    if not (hidden and len(estimate.point) and estimate.converged | estimate.sampled) or absurd:
        return ParameterDraws(), xr.Dataset()
    rng = np.random.default_rng([seed, 3])
    points = representative(np.concatenate(estimate.draws), parameter_draws_for(target), rng)
    values, structure = jax.device_get(values_at(target, points)), target.structure
    stored = {
        name: xr.concat([labelled(structure.sites[name], each) for each in values[name]], "sample")
        for name in structure.priors
    }
    return ParameterDraws(tuple((target, each) for each in points), uses_prior), xr.Dataset(stored)


def of_fit(
    tree: xr.DataTree, target: Target, uses_prior: bool
) -> tuple[ParameterDraws, xr.Dataset]:
    """As `of_estimate`, from a stored fit, for a target whose parameters are all fixed.

    The effects of new individuals are the same in every draw.
    """
    if GROUP not in tree:
        return ParameterDraws(), xr.Dataset()
    stored, sites = tree[GROUP].to_dataset(), target.structure.sites
    values = {str(name): new_individuals.carried(sites[str(name)], stored[name]) for name in stored}

    def at(sample: int) -> Target:
        own = {name: each.values[sample] for name, each in values.items()}
        own = {name: np.where(np.isnan(x), target.fixed[name], x) for name, x in own.items()}
        return replace(target, fixed=target.fixed | own)

    samples = range(min(stored.sizes["sample"], parameter_draws_for(target)))
    return ParameterDraws(tuple((at(k), np.zeros(0)) for k in samples), uses_prior), stored


def representative(draws: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of the (draw, free) draws, whose mean and spread are near those of them all."""
    scores = (draws - draws.mean(axis=0)) / draws.std(axis=0).clip(1e-300)
    correlation = scores.T @ scores / len(scores)

    def misfit(picks: np.ndarray) -> float:
        own = scores[picks]
        spread = own.T @ own / count - correlation
        return 4 * (own.mean(axis=0) ** 2).mean() + (np.diag(spread) ** 2 + spread**2).mean()

    picks = rng.integers(len(draws), size=count)
    least = misfit(picks)
    for turn, candidate in enumerate(rng.integers(len(draws), size=_CANDIDATES)):
        other = np.where(np.arange(count) == turn % count, candidate, picks)
        if (found := misfit(other)) < least:
            picks, least = other, found
    return draws[picks]
