"""Derive arrays from the data's table on demand, since compiled code cannot see the table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax

from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.errors import InputError

type Maker = Callable[[Data, dict[str, Any] | None], Derived]
"""A function that derives arrays from data with their table, given an earlier fit's `memory`.

The memory is None for a new fit, and an empty dict if the earlier fit did not have these arrays.
"""


@jax.tree_util.register_static  # so that a model can pass its data through `jax.jit`
class Deriving(dict[str, Derived]):
    """Replaces `data.derived` while a model is bound, and derives each array when first asked."""

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, data: Data, memories: Mapping[str, Any] | None) -> None:
        super().__init__(data.derived)
        self._data, self._memories = data, memories

    def data(self) -> Data:
        """The data with their table, and all that has been made so far."""
        return replace(self._data, derived=dict(self))

    def add(self, name: str, make: Maker) -> Derived:
        """Run `make` with any stored memory of this name, and keep its result."""
        memory = None if self._memories is None else self._memories.get(name, {})
        with jax.ensure_compile_time_eval():  # the model is being traced, but the table is concrete
            self[name] = make(self.data(), memory)
        return self[name]


def derive(data: Data, name: str, make: Maker, default: Derived | None = None) -> Derived:
    """The derived arrays of this name, from `make` if the data do not hold them yet.

    `make` runs in NumPy, once when the model is bound, and may raise `InputError`. `default` is
    returned when a model is run by hand on data with no table.
    """
    if name in data.derived:
        return data.derived[name]
    if isinstance(data.derived, Deriving):
        return data.derived.add(name, make)
    if not data.table.empty:
        return make(data, None)
    if default is None:
        raise InputError(f"The model needs {name!r} from the data's table, and they have none.")
    return default
