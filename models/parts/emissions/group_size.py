"""How a group's order parameter depends on the number of animals that were seen."""

from typing import Any

import numpy as np
import numpyro
import pandas as pd
from jax import Array
from numpyro.distributions import Normal

from movezoo.models.parts.data import Derived, Order
from movezoo.models.parts.declare import about
from movezoo.models.parts.derived import derive

ANIMALS, EXPONENT = "animals", "animals_exponent"
# The least sum of squares of the centred log counts for which the exponent is estimated. Below it,
# even an exponent of -1/2 gains only a few nats of log likelihood.
_LEAST_VARIATION = 10.0


def size_effect(order: Order, states: int) -> Array | float:
    """(row, state) what the count adds to the mean of log phi, or 0 if it hardly varies.

    The mean of n unrelated velocities shrinks as 1 / sqrt(n), and that of equal ones does not, so
    each state has its own exponent.
    """
    sizes = derive(order, ANIMALS, _from_table, Derived(None)).rows
    if sizes is None:
        return 0.0
    with numpyro.plate("state", states), about(example=(-0.5, 0.0)):
        return sizes[:, None] * numpyro.sample(EXPONENT, Normal(-0.25, 0.5))


def counts_in(order: Order) -> np.ndarray:
    """(row,) the number of animals used for each phi, or NaN if it or phi is missing."""
    column = order.table.get(ANIMALS, pd.Series(np.nan, range(len(order.values))))
    counts = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where((counts >= 1) & np.isfinite(counts + order.values[:, 0]), counts, np.nan)


def _from_table(order: Any, memory: dict[str, Any] | None) -> Derived:
    return log_sizes(counts_in(order), memory)


def log_sizes(counts: np.ndarray, memory: dict[str, Any] | None) -> Derived:
    """The log of each count over the median count, which comes from `memory` if that is given."""
    known, notes = counts[~np.isnan(counts)], []
    if memory is None and len(known) and len(known) * np.log(known).var() >= _LEAST_VARIATION:
        memory = {"usual": float(np.quantile(known, 0.5, method="higher"))}
        notes.append(
            f"Between {known.min():g} and {known.max():g} animals were seen in a window, so each "
            f"state's phi scales as a power of that number, and mu is for {memory['usual']:g}."
        )
    if not memory:
        return Derived(None)
    rows = np.nan_to_num(np.log(counts / memory["usual"]))
    return Derived(rows, memory=memory, notes=tuple(notes))
