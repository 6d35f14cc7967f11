"""Let any model's parameters differ from row to row.

The model runs twice. The first run declares the parameters and what is derived from them, and
scores nothing. The second scores the data, with a row axis on each parameter that varies.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints
from numpyro.handlers import Messenger

from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.data import Data
from movezoo.models.parts.emissions.switching import SummedOut
from movezoo.models.parts.errors import InputError

SWITCHING = "switching"


class Parameter(NamedTuple):
    """A parameter's value, prior, plates and description, as the model declared them."""

    value: Array
    prior: Distribution
    plates: list[Any]
    about: dict[str, Any]

    @property
    def link(self) -> Any:
        """The inverse link: from the real line, where shifts add, to the parameter's support."""
        return biject_to(self.prior.support)

    @property
    def unbounded(self) -> bool:
        return (
            getattr(self.prior.support, "base_constraint", self.prior.support) is constraints.real
        )

    @property
    def scale(self) -> Array | float:
        """The size of a large shift: 1 on a log or logit scale, else a third of the prior's sd."""
        try:
            deviation = jnp.sqrt(self.prior.variance) if self.unbounded else 3.0
        except NotImplementedError:
            return 1.0
        return jnp.where(jnp.isfinite(deviation), deviation / 3, 1.0)

    @contextmanager
    def in_plates(self) -> Iterator[None]:
        """Enter the parameter's plates, so that sites declared inside share any state axis."""
        with ExitStack() as stack:
            for plate in self.plates:
                stack.enter_context(numpyro.plate(plate.name, plate.size, dim=plate.dim))
            yield


class Declared(Messenger):
    """The handler for the first run: it records the parameters and chain, and scores nothing."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self.states = 0
        self.chain: Chain | None = None
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and isinstance(msg["fn"], Chain):
            self.chain, self.states, msg["stop"] = msg["fn"], msg["fn"].states, True
            msg["value"] = SummedOut() if msg["value"] is None else msg["value"]
        elif msg["type"] == "sample" and msg["is_observed"]:
            msg["stop"] = True

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and not msg.get("stop"):
            notes = msg["cond_indep_stack"], msg.get("about", {})
            self.parameters[msg["name"]] = Parameter(msg["value"], msg["fn"], *notes)

    def __getitem__(self, name: str) -> Parameter:
        """The parameter of this name, which must be one that can vary by row."""
        able = [k for k, each in self.parameters.items() if each.link.codomain.event_dim < 2]
        if name not in able:
            raise InputError(f"{name} is no parameter that can vary. Choose {', '.join(able)}.")
        return self.parameters[name]


type Shifts = Callable[[Data, Declared], dict[str, Array]]
"""A function that samples its own parameters and returns, by name, shifts on the link scale.

A shift's shape is (row, *the parameter's). That of `SWITCHING` is (row, state, state): the log of
a factor on the rate of each switch.
"""


class _Scoring(Messenger):
    """The handler for the second run, which substitutes the shifted values and scores the data."""

    def __init__(self, values: dict[str, Array], switching: Array | None) -> None:
        self.values, self.switching = values, switching
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "deterministic":
            msg["stop"] = True
        elif msg["type"] == "sample" and msg["name"] in self.values:
            msg["value"], msg["stop"] = self.values[msg["name"]], True
        elif isinstance(msg.get("fn"), Chain) and self.switching is not None:
            msg["fn"] = msg["fn"].driven_by(self.switching)


def varying(model: Callable[[Data], Any], data: Data, sources: Sequence[Shifts]) -> None:
    """Run the model with its parameters shifted by the sum of what the sources give."""
    declared, shifts = Declared(), dict[str, Array]()
    with declared:
        model(data)
    for source in sources:
        for name, shift in source(data, declared).items():
            shifts[name] = shifts.get(name, 0.0) + shift
    switching = shifts.pop(SWITCHING, None)
    values = {name: each.value for name, each in declared.parameters.items()}
    for name, shift in shifts.items():
        own = declared[name]
        moved = own.link(own.link.inv(own.value) + shift)
        values[name] = moved if own.plates else jnp.expand_dims(moved, 1)  # one for all states
    with _Scoring(values, switching):
        model(data)
