"""Arrays that a part needs from the user's table, which compiled code cannot see."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax

if TYPE_CHECKING:
    from movezoo.models.parts.data import Data


@dataclass(frozen=True, eq=False)
class Derived:
    """What was made from the table. It travels with the data, and is cut into windows with them.

    Attributes:
        rows: arrays whose first axis is the row.
        constants: other arrays.
        labels: anything hashable that shapes the model, such as the names of terms.
        memory: plain JSON values. A fit stores them, so that new data can be treated alike. It is
            empty while a model runs.
        notes: sentences that tell the user what was done to the table to make the arrays.
    """

    rows: Any
    constants: Any = None
    labels: Any = ()
    memory: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


jax.tree_util.register_dataclass(Derived, ["rows", "constants"], ["labels"], ["memory", "notes"])

type Maker = Callable[["Data", dict[str, Any] | None], Derived]
"""From data with their table, and the `memory` of an earlier fit if there is one.

That is empty if the fit was made without these arrays.
"""

BINDING = ContextVar("BINDING", default=False)
"""Whether someone is waiting to catch `Underived`."""


class Underived(Exception):
    """Asks whoever binds the model to make these arrays, add them to the data and run it again."""

    def __init__(self, name: str, make: Maker) -> None:
        self.name, self.make = name, make


def derive(data: "Data", name: str, make: Maker, default: Derived | None = None) -> Derived:
    """The arrays of this name. `make` runs once, in NumPy, and may raise `InputError`.

    `default` serves a model that is run by hand on data with no table.
    """
    if name in data.derived:
        return data.derived[name]
    if not data.table.empty:
        return make(data, None)
    if default is None or BINDING.get():
        raise Underived(name, make)
    return default
