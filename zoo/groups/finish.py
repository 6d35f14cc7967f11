"""Decode the states and put a fit together."""

import json
import time
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array

from movezoo.binding import knowledge
from movezoo.catalogue import Model
from movezoo.cautions import of_estimates, of_states
from movezoo.groups import arviz_groups, data_groups, movement_arrays, raw_signal, stream_histograms
from movezoo.groups.densities import densities
from movezoo.groups.parameters import Parameters
from movezoo.groups.replicates import GROUP, replicate
from movezoo.inference import passes
from movezoo.inference.decoding import States, Variants, describe_states
from movezoo.inference.effect_layout import population_size
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.messages import logger
from movezoo.models.parts.data import Series, Tracks
from movezoo.results.fit import FORMAT, Fit


def provenance(model: Model, target: Target) -> dict[str, Any]:
    """What the summary says of the model, and what is needed to use it again."""
    structure, data = target.structure, target.data
    scales = data.scales._asdict() if isinstance(data, Tracks | Series) else {}
    options = dict(target.options)
    if options.get("velocity") == "auto" and structure.hidden and structure.hidden.recursive:
        options["velocity"] = structure.hidden.recursive.site.emission.velocity
    if options.get("errors") == "auto" and not model.own:
        options["errors"] = "heavy" if "wild_share" in structure.sites else "normal"
    return {
        "format": FORMAT,
        "model": model.name,
        "own_model": model.own,
        "description": model.description,
        "states": structure.hidden.chain.states if structure.hidden else 0,
        "free_parameters": population_size(target),
        "options": options,
        "fixed": {name: value.tolist() for name, value in target.fixed.items()},
        "scales": {name: np.asarray(value).tolist() for name, value in scales.items()},
        "derived": {name: each.memory for name, each in getattr(data, "derived", {}).items()},
        **knowledge.state_names(model, target),
    }


@jax.jit
def _without_states(target: Target, point: Array) -> Array:
    return target.run(point).plain_log_likelihood()


def assemble(
    target: Target,
    point: np.ndarray,
    parameters: Parameters,
    summary: dict[str, Any],
    began: float,
    more: dict[str, xr.Dataset],
    draws: np.ndarray | None = None,
    states: States | None = None,
    variants: Variants | None = None,
) -> Fit:
    """`more` holds further groups, and may add to `constant_data`. `draws` give replicates.

    The states are decoded at `point` and the `variants`, unless they are given.
    """
    data, structure, warnings = target.data, target.structure, list(summary["warnings"])
    observed, replicates = (
        data_groups.observed_data(target),
        replicate(target, draws, summary["seed"]),
    )
    table = parameters.table.assign(state=parameters.table["state"].fillna(0).astype(int))
    groups = {
        "posterior": parameters.posterior,
        "estimate": parameters.estimate,
        "parameters": xr.Dataset({name: ("entry", table[name].tolist()) for name in table}),
        "observed_data": observed,
        **more,
    }
    observations = max(len(np.atleast_1d(value)) for value in observed.values())
    log_likelihood = 0.0 if structure.hidden else float(passes.terms(target, point).sum())
    reading = None
    if isinstance(data, Tracks | Series):
        groups["constant_data"] = data_groups.constant_data(data).assign(
            more.get("constant_data", {})
        )
        groups[raw_signal.GROUP] = raw_signal.group(data)
        reading = {"kind": type(data).__name__.lower(), **data.record}
        warnings += reading.pop("warnings") + of_states.about_data(data)
        summary = summary | {"notes": [*reading.pop("fit_notes", []), *summary["notes"]]}
        observations = len(data.clock.step)
    if structure.hidden:
        announce("Decoding the states")
        states = states or describe_states(target, point, summary["seed"], variants)
        groups["decoded"] = data_groups.decoded(states, data, structure.hidden.continuous())
        groups["streams"] = stream_histograms.histograms(target, point, states.probabilities)
        groups["movement"] = movement_arrays.movement(target, point, states.best)
        groups["movement_draws"] = movement_arrays.at_variants(variants, states.best)
        groups["densities"] = densities(target, point, observed, states.probabilities)
        log_likelihood += float(_without_states(target, point)) if structure.observed else 0.0
        log_likelihood += float(groups["decoded"]["log_density"].sum())
        widened = bool(summary.get("fitted_to", summary).get("cluster"))
        warnings += of_states.about_states(
            target, point, groups["decoded"], "state_counts" in summary, widened
        )
        warnings += knowledge.cautions(target, point, summary, groups["decoded"])
        summary = summary | knowledge.label_count(target)
        if not summary["cluster"] and "fitted_to" not in summary:
            warnings += of_states.about_flock(data, groups["decoded"])
    groups[GROUP] = replicates(observed, groups.get("decoded"))
    if "log_likelihood" not in groups:
        each = (
            passes.terms(target, point) if structure.observed else groups["decoded"]["log_density"]
        )
        groups["log_likelihood"] = arviz_groups.at_estimate(target, np.asarray(each))
    if summary["method"] == "mle" and "fitted_to" not in summary:
        count = of_states.observed_steps(data) if structure.hidden else observations
        marginal = summary["inference"].get("marginal_log_likelihood", log_likelihood)
        for name, price in {"aic": 2.0, "bic": float(np.log(count))}.items():
            summary = summary | {name: price * summary["free_parameters"] - 2 * marginal}
    warnings = of_estimates.without_repeats(warnings, parameters.table)
    warnings = [knowledge.named(warning, summary) for warning in warnings]
    notes = [*summary["notes"], *of_states.notes_on(data)]
    if groups.get("densities"):
        notes += of_states.notes_on_switches(groups["decoded"], data.clock)
    notes = [knowledge.named(note, summary) for note in dict.fromkeys(notes)]
    for warning in warnings:
        logger.warning(warning)

    summary = summary | {
        "observations": int(observations),
        "log_likelihood": log_likelihood,
        "unreliable": of_estimates.known_fault(summary, groups.get("decoded")),
        "warnings": warnings,
        "notes": notes,
        "seconds": round(time.perf_counter() - began, 2),
        "cutoffs": target.cutoffs._asdict(),
        "data": reading,
        "observed": list(observed),
        "fingerprints": {
            "values": sorted(map(data_groups.fingerprint, observed.values())),
            "steps": data_groups.fingerprint(data.clock.step) if reading else None,
        },
        "locations": True,
        "versions": {name: version(name) for name in ("movezoo", "numpyro", "jax", "arviz")},
    }
    root = xr.Dataset(attrs={"format": FORMAT, "summary": json.dumps(summary)})
    return Fit(xr.DataTree.from_dict({"/": root} | {k: g for k, g in groups.items() if g}))
