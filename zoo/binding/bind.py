"""Bind a model to its data and to the user's options, fixed values and priors."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from movezoo.binding import earlier_rows, knowledge, thinning, usable_rows
from movezoo.binding.options import finite_numbers, typed_option
from movezoo.binding.prior_text import parse_prior
from movezoo.catalogue import Model, blame
from movezoo.inference.locality import is_local
from movezoo.inference.programs.program import interpreted
from movezoo.inference.structure import Structure
from movezoo.inference.target import AXES, Target
from movezoo.models.parts.data import Series, Tracks
from movezoo.models.parts.derived import Deriving
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers import extras
from movezoo.models.parts.handlers.varying import SWITCHING
from movezoo.reading.options import SeriesOptions, TrackOptions, flag

MOST_STATES = 12
THIN = "thin"


def bind(
    model: Model,
    data: Any,
    settings: Mapping[str, Any],
    priors: Mapping[str, Distribution | str] | None = None,
    memories: Mapping[str, Any] | None = None,
) -> Target:
    """Bind a model to its data, settings and priors, and return the `Target`.

    Each setting is an option of the model, a fixed value for a parameter, or one of the `extras`
    that every model takes. `memories` holds the `memory` of each of an earlier fit's derived
    arrays.

    Of a series, the target keeps only the rows that the model can use. For a simulator, those are
    the rows left by the setting `thin`.
    """
    every = None if THIN in model.defaults else settings.get(THIN)
    own = {name: value for name, value in settings.items() if name != THIN or every is None}
    target = _bind(model, data, own, priors, memories)
    read = isinstance(data, Series) and bool(data.record)
    simulated = read and thinning.site_of(target.structure)
    if every is not None:
        if not simulated:
            raise InputError(f"{THIN} is for a simulator's model of a series, such as spp-fpe.")
        if not isinstance(every := typed_option(THIN, 1, every), int) or every < 1:
            raise InputError(f"{THIN} must be a whole number, 1 or more, not {settings[THIN]!r}.")
    steps: list[Callable[[Series, Target], Series]] = []
    if simulated or (read and model.own):
        steps.append(usable_rows.without_unusable_gaps)
    if simulated:
        steps.append(partial(thinning.thinned, every=every))
    for step in steps:
        if (fewer := step(data, target)) is not data:
            data, target = fewer, _bind(model, fewer, own, priors, memories)
    return target


def _bind(
    model: Model,
    data: Any,
    settings: Mapping[str, Any],
    priors: Mapping[str, Distribution | str] | None,
    memories: Mapping[str, Any] | None,
) -> Target:
    if memories is None:  # a stored fit's settings never open a file
        data, settings = knowledge.with_known_spans(model, data, settings)
    settings = knowledge.with_state_count(model, settings)
    options = {
        name: typed_option(name, d, settings.get(name, d)) for name, d in model.defaults.items()
    }
    states = options.get("states", 1)
    if not (isinstance(states, int) and 1 <= states <= MOST_STATES):
        raise InputError(f"The number of states must be from 1 to {MOST_STATES}, not {states}.")
    target = _with_derived(model, Target(model.function, data, tuple(options.items())), memories)
    structure = _checked_structure(model, target)
    if structure.conjugates:
        _refuse_for_conjugates(model, structure, settings, priors or {})
    if added := _extras(settings, options, structure):
        options |= added
        extended = extras.Extended(model.function, tuple(added))
        target = _with_derived(
            model, Target(extended, target.data, tuple(options.items())), memories
        )
        structure = _checked_structure(model, target)

    fixed = {name: value for name, value in settings.items() if name not in options}
    priors = priors or {}
    for name in [*fixed, *priors]:
        if name in fixed and name in priors:
            raise InputError(f"{name} cannot both be fixed and have a prior.")
        if name in structure.sites and name not in structure.priors:
            raise InputError(f"{name} is derived from other parameters. Set those in its place.")
        if (
            name not in structure.priors
            and name in TrackOptions.__annotations__ | SeriesOptions.__annotations__
        ):
            raise InputError(f"{name} is an option for reading: use {flag(name)}, or read_tracks.")
        if name not in structure.priors:
            settable = ", ".join(
                each for each in structure.priors if each not in structure.conjugates
            )
            raise InputError(
                f"{model.name} has no option or parameter {name!r} here. Its options are "
                f"{', '.join(options) or 'none'}; its parameters are {settable}."
                + f" Every model also takes {', '.join(extras.DEFAULTS)}."
                * bool(structure.hidden and not structure.conjugates)
            )
    if not fixed and not priors:
        return _with_locality(model, target)
    target = replace(
        target,
        fixed={name: finite_numbers(name, value) for name, value in fixed.items()},
        priors={name: parse_prior(name, prior) for name, prior in priors.items()},
    )
    _checked_structure(model, target)
    for name, (allowed, support) in jax.device_get(_allowed(target)).items():
        if not allowed:
            what = f"{name}={settings[name]}" if name in fixed else f"The prior for {name}"
            raise InputError(f"{what} is outside what {name} can be: {_in_words(support)}.")
    return _with_locality(model, target)


def _refuse_for_conjugates(
    model: Model, structure: Structure, settings: Mapping[str, Any], priors: Mapping[str, Any]
) -> None:
    """Refuse settings and priors that would invalidate a model's conjugate updates."""
    for name in [*settings, *priors]:
        if name == "states":
            raise InputError(
                f"{model.name} chooses its own number of states. To limit it, give --set "
                "most_states= in place of --states."
            )
        if name in structure.conjugates or (
            name in structure.sites and name not in structure.priors
        ):
            others = ", ".join(k for k in structure.priors if k not in structure.conjugates)
            raise InputError(
                f"{name} follows from a conjugate prior, which only these can change: {others}."
            )
        if name in extras.DEFAULTS or _is_formula(settings.get(name)):
            hint = " To score the states against labels, use --labels." * (name == "known")
            raise InputError(
                f"This use of {name} needs a model with a set number of states, as gaussian-hsmm "
                f"has.{hint}"
            )


def _extras(
    settings: Mapping[str, Any], options: dict[str, Any], structure: Structure
) -> dict[str, Any]:
    """The settings for `extras`: formulas, and the names that the model does not use itself."""
    free = [name for name in extras.DEFAULTS if name not in options and name not in structure.sites]
    added = {k: _extra(k, settings[k]) for k in free if k in settings}
    added |= {k: v for k, v in settings.items() if k not in options and _is_formula(v)}
    if added and not structure.hidden:
        raise InputError(f"{next(iter(added))} needs a model with hidden states.")
    varying = [k for k, v in added.items() if k == "pooled" or (k != SWITCHING and _is_formula(v))]
    if varying and added.get("modes", 1) != 1:
        raise InputError(f"With modes, only switching can vary. Leave out modes or {varying[0]}.")
    return added


def _extra(name: str, value: Any) -> Any:
    """As `typed_option`, but the items of a list stay text where the setting is text."""
    if isinstance(extras.DEFAULTS[name], str) and isinstance(value, list | tuple | np.ndarray):
        return tuple(map(str, value))
    return typed_option(name, extras.DEFAULTS[name], value)


def _is_formula(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("~")


def _with_derived(model: Model, target: Target, memories: Mapping[str, Any] | None) -> Target:
    """The target with every array that its parts derive from the table."""
    if not isinstance(target.data, Tracks | Series):
        return target
    deriving = Deriving(target.data, memories)

    def trace(abstract: Target) -> None:
        replace(abstract, data=replace(abstract.data, derived=deriving)).run()

    with _reporting_model_errors(model):
        jax.eval_shape(trace, target)
    same = deriving.keys() == target.data.derived.keys()
    return target if same else replace(target, data=deriving.data())


def _with_locality(model: Model, target: Target) -> Target:
    """The target with `conditioned` set, and `local`: whether it can be computed in windows.

    Finding out takes some compiling, so it is done only for a user's model. The tests check the
    catalogue's models.
    """
    target = earlier_rows.conditioned_on_first_rows(target) if model.own else target
    return replace(target, local=is_local(target) if model.own else bool(target.structure.hidden))


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        raise InputError(f"The seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")


@contextmanager
def _reporting_model_errors(model: Model) -> Iterator[None]:
    """Report an error in the model's code as bad input, with its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        path = getattr(getattr(model.function, "__code__", None), "co_filename", "")
        raise InputError(f"The model {model.name} fails: {blame(error, path)}") from error


def _checked_structure(model: Model, target: Target) -> Structure:
    with _reporting_model_errors(model):
        structure = target.structure
    for name in [
        *structure.sites,
        *structure.observed,
        *(structure.hidden.streams if structure.hidden else ()),
    ]:
        if "/" in name or name in AXES:
            raise InputError(
                f"A site called {name!r} cannot be stored. Give it a name with no slash, and none "
                f"of {', '.join(AXES)}."
            )
    if not structure.hidden and not structure.observed:
        raise InputError(f"The model {model.name} observes nothing. Give a sample site obs=.")
    if structure.hidden and not isinstance(target.data, Tracks | Series):
        raise InputError("A model with hidden states takes what read_tracks or read_series gives.")
    return structure


@interpreted
def _allowed(target: Target) -> dict[str, tuple[Array, Any]]:
    """Whether each fixed value, and some draws of each new prior, lie in the model's support."""
    run, own = target.run(), replace(target, priors={}).run().supports
    allowed = {name: own[name](run.values[name]).all() for name in target.fixed}
    for name in target.priors:
        try:
            draws = run.priors[name].sample(jax.random.key(0), (256,))
        except NotImplementedError:  # an improper prior
            continue
        allowed[name] = own[name](draws.reshape(256, *run.sites[name].shape)).any(axis=0).all()
    return {name: (each, own[name]) for name, each in allowed.items()}


def _in_words(support: Any) -> str:
    base = getattr(support, "base_constraint", support)
    ends = {"above": "lower_bound", "below": "upper_bound"}
    bounds = [
        f"{w} {np.max(getattr(base, end)):g}" for w, end in ends.items() if hasattr(base, end)
    ]
    return " and ".join(bounds) or repr(support)
