"""Arrays that a part needs from the user's table, which compiled code cannot see."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax

from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.errors import InputError

type Maker = Callable[[Data, dict[str, Any] | None], Derived]
"""From data with their table, and the `memory` of an earlier fit if there is one.

That is empty if the fit was made without these arrays.
"""


class Deriving(dict[str, Derived]):
    """Stands in for `data.derived` while a model is bound, and makes what the model asks for."""

    def __init__(self, data: Data, memories: Mapping[str, Any] | None) -> None:
        super().__init__(data.derived)
        self._data, self._memories = data, memories

    def data(self) -> Data:
        """The data with their table, and all that has been made so far."""
        return replace(self._data, derived=dict(self))

    def add(self, name: str, make: Maker) -> Derived:
        memory = None if self._memories is None else self._memories.get(name, {})
        with jax.ensure_compile_time_eval():  # the model is being traced, but the table is real
            self[name] = make(self.data(), memory)
        return self[name]


def derive(data: Data, name: str, make: Maker, default: Derived | None = None) -> Derived:
    """The arrays of this name. `make` runs once, in NumPy, and may raise `InputError`.

    `default` serves a model that is run by hand on data with no table.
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
