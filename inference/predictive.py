"""Predictive simulation of states and observations, at given parameters or from the priors."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro import handlers

from movezoo.inference.filters.choice import filter_for
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import ONE_AT_A_TIME, Target
from movezoo.models.parts import unobserved
from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.past.lags import rows_into_burst

_TRIES = 64


class Drawn(NamedTuple):
    """One simulated data set, with the parameters and states that produced it."""

    values: dict[str, Array]  # of the parameters
    states: Array | None
    observations: dict[str, Array]


class _redrawn(handlers.uncondition):
    """Draws as many values as were observed, even where the model left that to broadcasting."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["is_observed"]:
            part, shape = msg["fn"], jnp.shape(msg["value"])
            batch = jnp.broadcast_shapes(part.batch_shape, shape[: len(shape) - part.event_dim])
            msg["fn"] = part if batch == part.batch_shape else part.expand(batch)
        super().process_message(msg)


class _with_states(handlers.Messenger):
    def __init__(self, fn: Any, states: Array) -> None:
        self.states = states
        super().__init__(fn)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and isinstance(msg["fn"], Chain):
            msg["value"] = self.states.astype(int)


@compiled
def draw_data(
    target: Target, key: Array, point: Array | None = None, states: Array | None = None
) -> Drawn:
    """Simulate data at the target's times. With no point, free parameters come from the priors.

    A model that reads earlier observations reads the target's, so each row is a one-step forecast.
    """
    run, (first, second) = target.run(point), jax.random.split(key)
    own = [name for name in run.priors if point is None and name not in target.priors]
    given = {name: run.values[name] for name in run.supports if name not in own}
    for i, name in enumerate(target.priors if point is None else ()):
        # A user's prior may extend beyond the parameter's support, so keep a draw inside it.
        tries = run.priors[name].sample(jax.random.fold_in(first, i), (_TRIES,))
        tries = tries.reshape(_TRIES, *run.sites[name].shape)
        inside = run.supports[name](tries)
        choice = inside.argmax(axis=0)[(None, ..., *[None] * (tries.ndim - inside.ndim))]
        given[name] = jnp.take_along_axis(tries, choice, axis=0)[0]

    model = handlers.substitute(handlers.seed(_redrawn(target.model), second), given)
    if states is not None:
        model = _with_states(model, states)
    elif point is not None and run.hidden and (attempts := run.hidden.streams.get(unobserved.SITE)):
        # The times of the fixes are kept, so sample the states conditional on those times.
        hidden = run.hidden._replace(streams={unobserved.SITE: attempts})
        model = _with_states(model, filter_for(hidden, target.cutoffs).sample(first, 1).states[0])
    with ONE_AT_A_TIME:
        trace = handlers.trace(model).get_trace(target.data, **dict(target.options))
    observed = [*(run.hidden.streams if run.hidden else ()), *run.observed]

    def values(names: Any) -> dict[str, Array]:
        return {name: trace[name]["value"] for name in names}

    chains = [s["value"] for s in trace.values() if run.hidden and isinstance(s.get("fn"), Chain)]
    return Drawn(values(run.sites), chains[0] if chains else None, values(observed))


type Places = tuple[tuple[str, tuple[int, ...]], ...]
"""For each observed site, the columns of the data that it observes."""


@compiled(static=("places",))
def draw_in_sequence(target: Target, key: Array, states: Array | None, places: Places) -> dict:
    """Simulate each site in `places` row by row, so that the model reads what has been drawn.

    The parameters must all be fixed. The model runs once for each row of the longest burst. A burst
    starts from a past of zeros, or for tracks from the origin.
    """
    data, age = target.data, rows_into_burst(target.data.clock)
    field = "xy" if isinstance(data, Tracks) else "values"

    def row(turn: Array, values: Array) -> Array:
        now = replace(target, data=replace(data, **{field: values}))
        drawn = draw_data(now, jax.random.fold_in(key, turn), None, states).observations
        due = ((age == turn) & (data.clock.step > 0))[:, None]
        for name, columns in places:
            new = jnp.where(due, drawn[name].reshape(len(age), -1), values[:, list(columns)])
            values = values.at[:, list(columns)].set(new)
        return values

    values = lax.fori_loop(0, age.max() + 1, row, jnp.zeros_like(getattr(data, field)))
    return {name: values[:, list(columns)] for name, columns in places}
