"""Known states: labels that restrict the hidden state at some rows (semi-supervised fitting).

A label enters as one more observation, with probability 1 under each state that it allows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts import columns
from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.chains.markov import ContinuousMarkovChain
from movezoo.models.parts.chains.routes import permitted
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.midpoints import WholeSteps, state_rows
from movezoo.models.parts.naming import Listed, Naming

SITE = "known_state"
"""The name of the site and its derived array: each row's allowed states as a bit mask, or NaN."""
# The log probability of a state that a label excludes. No data outweigh it, yet a starting point
# that cannot obey a label keeps its numerical precision.
_DENIED = -1e8


def members(sets: Any, states: int) -> Any:
    """(..., state) whether each bit mask includes each state. NaN, for no label, includes all."""
    return ~(sets[..., None] // 2 ** np.arange(states) % 2 == 0)


class Label(Distribution):
    """The emission of a label: probability 1 under the states in its bit mask, else about 0."""

    support = constraints.nonnegative_integer

    def __init__(self, states: int) -> None:
        super().__init__((states,))

    def log_prob(self, value: Array) -> Array:
        return jnp.where(members(value[..., 0], self.batch_shape[0]), 0.0, _DENIED)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.broadcast_to(2.0 ** np.arange(self.batch_shape[0]), self.shape(sample_shape))


def traced(model: Callable[[Data], Any], data: Data) -> tuple[Chain, Any, dict[str, Any]]:
    """Run the model, and give its chain, the value of its states, and all its sites."""
    with handlers.trace() as sites:
        model(data)
    site = next(each for each in sites.values() if isinstance(each.get("fn"), Chain))
    return site["fn"], site["value"], sites


class _Rules(NamedTuple):
    """The constraints on a state sequence, apart from its labels."""

    allowed: np.ndarray  # (old state, new state) from one row to the next
    shortest: float
    repeats: bool  # whether the chain moves once for each usual interval in a step


def labelling(
    model: Callable[[Data], Any],
    data: Data,
    *,
    known: str = "",
    names: Listed = "",
    forbid: Listed = "",
) -> None:
    """Run the model and condition it on the labels in the column `known`.

    Each cell holds a state, several states joined by "|", or nothing.
    """
    chain, z, _ = traced(model, data)
    naming = Naming(names, chain.states)
    if not known:
        return
    direct = forbid and not isinstance(chain, ContinuousMarkovChain)
    shortest = getattr(chain, "shortest", 0.0)
    rules = _Rules(
        permitted(forbid, naming) if direct else ~np.eye(chain.states, dtype=bool),
        shortest if isinstance(shortest, int | float) else 0.0,
        getattr(chain, "interval", None) is not None,
    )
    made = derive(data, SITE, partial(_read, known, naming, rules))
    if made.labels:
        numpyro.sample(SITE, Switching(z, Label(chain.states), data.clock), obs=made.rows)


def _read(name: str, naming: Naming, rules: _Rules, data: Data, memory: Any) -> Derived:
    """Read each row's bit mask. The result's `labels` are the masks that occur.

    New data for an earlier fit need not have any labels.
    """
    column = columns.column(data, name)
    if column is None and memory is None:
        raise columns.lacking(data, name, "known")
    sets = np.full(len(data.table), np.nan)
    if column is not None:
        steps, rows, origin = WholeSteps.of(data), state_rows(data), np.arange(len(sets))
        sets[rows], lender = _on_steps(_sets(data, column, naming)[steps.ends], steps.clock)
        origin[rows] = steps.ends[lender]
        _refuse_impossible(data, column, sets, origin, rules)
    kinds = tuple(int(each) for each in np.unique(sets[sets > 0]))
    if not kinds and memory is None:
        raise InputError(f"known names {name!r}, which labels no step. Fill it, or leave it out.")
    return Derived(sets, labels=kinds, memory={"column": name})


def _sets(data: Data, column: pd.Series, naming: Naming) -> np.ndarray:
    codes, texts = pd.factorize(column)
    found = []
    for code, text in enumerate(texts):
        parts = [part.strip() for part in str(text).split("|") if part.strip()]
        states = [naming.state(part) for part in parts]
        if None in states:
            what = "names" if len(parts) == 1 else f"holds {parts[states.index(None)]!r}, which is"
            raise InputError(
                f"{columns.place(data, column, int(np.argmax(codes == code)))} {what} no state. "
                f"{naming.advice} Join alternatives with |, and leave a doubtful cell empty."
            )
        found.append(sum({2**state for state in states if state is not None}) or np.nan)
    return np.array([*found, np.nan])[codes]


def _on_steps(sets: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """The bit mask of each step, and the row that each came from.

    A burst's first fix has the state of the next step, so its label passes to that step unless the
    step has its own.
    """
    origin = np.arange(len(sets))
    origin -= ~clock.opens & (np.roll(clock.step, 1) == 0) & np.isnan(sets)
    return np.where(clock.step > 0, sets[origin], np.nan), origin


def _refuse_impossible(
    data: Data, column: pd.Series, sets: np.ndarray, origin: np.ndarray, rules: _Rules
) -> None:
    states, step = len(rules.allowed), data.clock.step
    leaps = rules.repeats & (np.round(step / data.scales.interval) > 1)
    checks = {}
    if (rules.allowed | np.eye(states, dtype=bool)).sum() < states**2:
        checks[0.0] = "a forbidden switch. Mend the labels, or allow the switch."
    if rules.shortest:
        checks[rules.shortest] = (
            f"a bout shorter than shortest_bout={rules.shortest:g}. Lower that, or clear the "
            "labels of brief bouts."
        )
    for shortest, cause in checks.items():
        with np.errstate(invalid="ignore"):
            alive = _feasible(members(sets, states), data.clock, leaps, rules.allowed, shortest)
        if not (alive := np.asarray(alive)).all():
            row = int(alive.argmin())
            before = origin[np.flatnonzero(sets[:row] > 0)[-1]]
            raise InputError(
                f"{columns.place(data, column, origin[row])} cannot follow the labels before it "
                f"({columns.place(data, column, before)} is the last) without {cause}"
            )


@jax.jit
def _feasible(held: Array, clock: Clock, leaps: Array, allowed: Array, shortest: Array) -> Array:
    """(row,) whether any sequence obeys the rules and the labels so far.

    Of a state's possible runs only the oldest matters, since it is the first that may end.
    """

    def row(began: Array, inputs: tuple) -> tuple[Array, Array]:
        held, opens, leaps, start, step = inputs
        may_end = start + step / 2 - began > shortest
        entered = (may_end[:, None] & (allowed | leaps)).any(axis=0)
        began = jnp.where(opens, -jnp.inf, jnp.minimum(began, jnp.where(entered, start, jnp.inf)))
        began = jnp.where(held, began, jnp.inf)
        return began, (began < jnp.inf).any()

    inputs = held, clock.opens, leaps, jnp.cumsum(clock.step) - clock.step, clock.step
    return lax.scan(row, jnp.zeros(len(allowed)), inputs)[1]
