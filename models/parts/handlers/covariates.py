"""Effects of covariates on the rates of switching, and on any parameter of an emission."""

import math
from collections.abc import Mapping
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import HalfCauchy, Normal

from movezoo.models.parts.chains.markov import MarkovChain
from movezoo.models.parts.chains.routes import Routes
from movezoo.models.parts.chains.switch_effects import SwitchEffects
from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.declare import about
from movezoo.models.parts.derived import derive
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.design import Labels, design
from movezoo.models.parts.handlers.pooling import COEFFICIENTS, OFFSET, SPREAD, with_role
from movezoo.models.parts.handlers.varying import SWITCHING, Declared, Parameter

_PRIOR = 1.5  # the prior's standard deviation for the effect of one standard deviation of a term
_OF_FIXES: tuple[str, ...] = "error", "wild_error", "wild_share", "sd_scale"
_OF_FIXES += "argos_scale", "argos_error", "argos_floor", "argos_wild_error"


def effect_of(name: str) -> str:
    """The site that holds a formula's coefficients, and the name of its derived terms."""
    return f"{name}_effect"


def coefficients_of(name: str) -> str:
    """The site that holds them together with those of the penalised terms, if there are any."""
    return f"{name}_{COEFFICIENTS}"


def covariates(data: Data, declared: Declared, formulas: Mapping[str, str]) -> dict[str, Array]:
    """Sample each formula's coefficients, in the covariates' own units.

    Returns, for each parameter with a formula, the shift at each row on its link scale.
    """
    shifts = {}
    for name, text in formulas.items():
        if name.startswith("dwell_") or name in ("transition", "initial"):
            raise InputError(f'Covariates act on bouts through --set switching="{text}".')
        terms = derive(data, effect_of(name), partial(design, text, of_fixes=name in _OF_FIXES))
        if name == SWITCHING:
            effect = _on_switching(terms, declared)
            shifts[name] = jnp.einsum("rt,ijt->rij", terms.rows, effect)
        else:
            effect = _on_parameter(name, terms, declared[name])
            shifts[name] = shifted_by(terms.rows, effect, jnp.shape(declared[name].value))
    return shifts


def shifted_by(terms: Array, effect: Array, shape: tuple[int, ...]) -> Array:
    """The (row, *shape) linear predictor, from (row, term) centred terms and their coefficients."""
    return jnp.tensordot(terms, effect.reshape(*shape, -1), (-1, -1))


def _on_switching(terms: Derived, declared: Declared) -> Array:
    if declared.states < 2:
        raise InputError("With one state there is no switching for covariates to act on.")
    allowed = ~np.eye(declared.states, dtype=bool)
    for each in declared.parameters.values():
        if isinstance(each.prior, Routes):
            allowed &= each.prior.allowed
    effect, named = jnp.zeros((*allowed.shape, 0)), Labels.of(terms.labels)
    if named.ordinary:
        prior = SwitchEffects(_PRIOR / terms.constants, tuple(map(tuple, allowed.tolist())))
        scale = "odds" if isinstance(declared.chain, MarkovChain) else "rate"
        with about(f"log {scale} per unit", terms=named.ordinary, example=(0.0, 0.0)):
            effect = numpyro.sample(effect_of(SWITCHING), prior)
    if not named.penalised:
        return effect
    routes = [f"{i + 1} to {j + 1}: " for i, j in np.argwhere(allowed)]
    more = _penalised(SWITCHING, named, routes, jnp.ones(len(routes)))
    more = jnp.zeros((*allowed.shape, more.shape[-1])).at[np.nonzero(allowed)].set(more)
    return _recorded(SWITCHING, effect, more)


def _on_parameter(name: str, terms: Derived, own: Parameter) -> Array:
    if own.link.codomain.event_dim and not hasattr(own.prior.support, "base_constraint"):
        raise InputError(f"The entries of {name} depend on each other, so it takes no formula.")
    named = Labels.of(terms.labels)
    count, labels = math.prod(own.prior.event_shape), named.ordinary
    parts = [f"{part}: " for part in own.about.get("terms") or range(1, count + 1)]
    parts = parts if count > 1 else [""]
    size, unit, shape = jnp.ones(count), "log per unit", jnp.shape(own.value)
    if own.unbounded:
        size = (own.scale * jnp.ones(shape)).reshape(-1, count).mean(axis=0)
        unit = f"{own.about.get('unit', '')} per unit".strip()
    elif hasattr(getattr(own.prior.support, "base_constraint", own.prior.support), "upper_bound"):
        unit = "logit per unit"
    effect = jnp.zeros((*shape, 0))
    if labels:
        prior = Normal(0.0, _PRIOR * jnp.outer(size, 1 / terms.constants).ravel()).to_event(1)
        labels = tuple(part + label for part in parts for label in labels)
        with own.in_plates(), about(unit, terms=labels, example=(0.0, 0.0)):
            effect = numpyro.sample(effect_of(name), prior)
    if not named.penalised:
        return effect
    with own.in_plates():
        more = _penalised(name, named, parts, size)
    more = jnp.broadcast_to(more, (*own.prior.batch_shape, *more.shape[-2:]))
    return _recorded(name, effect.reshape(*shape, len(named.ordinary)), more.reshape(*shape, -1))


def _penalised(name: str, labels: Labels, parts: list[str], size: Array) -> Array:
    """Sample the (..., part, column) coefficients of the penalised terms, and their spreads.

    Each part, such as one switch, has its own spread for each term, with a prior of scale `size`.
    """
    terms = tuple(part + term for part in parts for term, _ in labels.penalised)
    runs = tuple(len(each) for _, each in labels.penalised) * len(parts)
    names = [f"{term}[{each}]" for term, columns in labels.penalised for each in columns]
    with with_role(SPREAD, terms=terms, example=(0.3, 0.3)):
        prior = HalfCauchy(jnp.repeat(size, len(labels.penalised))).to_event(1)
        spread = numpyro.sample(f"{name}_term_{SPREAD}", prior)
    with with_role(OFFSET, runs=runs, terms=tuple(part + x for part in parts for x in names)):
        prior = Normal(0.0, jnp.repeat(spread, np.array(runs), axis=-1)).to_event(1)
        offsets = numpyro.sample(f"{name}_term_{OFFSET}", prior)
    return offsets.reshape(*offsets.shape[:-1], len(parts), -1)


def _recorded(name: str, ordinary: Array, penalised: Array) -> Array:
    with with_role(COEFFICIENTS):
        return numpyro.deterministic(
            coefficients_of(name), jnp.concatenate([ordinary, penalised], -1)
        )
