"""Random effects (partial pooling): each animal or group has its own value of chosen parameters.

link(individual) = link(population) + offset,  offset ~ Normal(0, spread)
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from numpyro.distributions import HalfNormal, Normal

from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.declare import about
from movezoo.models.parts.derived import derive
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.design import refuse_near_twins
from movezoo.models.parts.handlers.varying import Declared

GROUPS = "pooled"
"""The derived array that numbers each row's group."""
ROLES = SPREAD, OFFSET, INDIVIDUAL = "spread", "offset", "individual"
"""The roles of a pooled parameter's sites, which are also the suffixes of their names."""
BY_GROUP = OFFSET, INDIVIDUAL
"""The roles whose last axis runs through the groups, once for each of the parameter's columns."""
COEFFICIENTS = "coefficients"
"""The role of a site that joins a formula's ordinary and penalised coefficients."""
_STEPS_A_CHANGE = 50  # the fewest steps per change of group for the groups to be nearly independent


def pooling(
    data: Data, declared: Declared, *, pooled: str | Sequence[str] = "", pool_by: str = "id"
) -> dict[str, Array]:
    """Sample the random effects, and return each pooled parameter's offset at each row.

    `pooled` names the parameters, and `pool_by` the column whose labels are the groups.
    """
    given = pooled if isinstance(pooled, list | tuple) else str(pooled or "").split(",")
    names = [name for name in dict.fromkeys(str(each).strip() for each in given) if name]
    if not names:
        raise InputError(
            "Name the parameters that differ between animals or groups, as in --set "
            f"pooled={next(iter(declared.parameters))}."
        )
    groups = derive(data, GROUPS, partial(_groups, str(pool_by), names))
    return {name: _offsets(name, declared, groups.labels)[groups.rows] for name in names}


def _offsets(name: str, declared: Declared, labels: tuple[str, ...]) -> Array:
    """Sample a parameter's (group, *its shape) offsets, and record each group's own value."""
    own = declared[name]
    shape, centre = jnp.shape(own.value), own.link.inv(own.value)
    if centre.shape != shape:
        raise InputError(f"{name} cannot be pooled, since its entries are tied to each other.")
    if taken := [f"{name}_{role}" for role in ROLES if f"{name}_{role}" in declared.parameters]:
        raise InputError(f"Pooling {name} needs the name {taken[0]}. Rename that parameter.")
    outer, columns = shape[: len(own.plates)], own.about.get("terms", ())
    count = int(np.prod(shape[len(outer) :]))
    titles = columns if len(columns) == count else range(1, count + 1)
    terms = labels if count == 1 else tuple(f"{a} {b}" for a in titles for b in labels)
    unit, inner = own.about.get("unit", ""), len(shape) - len(outer)

    with own.in_plates():
        with with_role(SPREAD, unit * own.unbounded, terms=columns, example=(0.3, 0.3)):
            prior = HalfNormal(jnp.broadcast_to(own.scale, shape)).to_event(inner)
            spread = numpyro.sample(f"{name}_{SPREAD}", prior)
        with with_role(OFFSET, terms=terms):
            each = jnp.repeat(spread.reshape(*outer, count), len(labels), axis=-1)
            offsets = numpyro.sample(f"{name}_{OFFSET}", Normal(0.0, each).to_event(1))
    offsets = jnp.moveaxis(offsets.reshape(*shape, len(labels)), -1, 0)
    values = jnp.moveaxis(own.link(centre + offsets), 0, -1).reshape(*outer, -1)
    before_terms = own._replace(plates=[plate._replace(dim=plate.dim - 1) for plate in own.plates])
    with before_terms.in_plates(), with_role(INDIVIDUAL, unit, terms=terms):
        numpyro.deterministic(f"{name}_{INDIVIDUAL}", values)
    return offsets


def with_role(role: str, unit: str = "", runs: tuple[int, ...] = (), **notes: Any) -> about:
    """`about`, for the sites of random effects. `Site` describes `role` and `runs`."""
    described = about(unit, **notes)
    described.notes |= {"role": role, "runs": runs}
    return described


def _groups(by: str, names: list[str], data: Data, _: Any) -> Derived:
    table = data.table
    column = "id" if by == data.record.get("columns", {}).get("id") else by
    if column not in table:
        known = ", ".join(repr(str(name)) for name in table.columns[:30])
        raise InputError(f"pool_by names no column of the data: {by!r}. They have {known}.")

    def place(row: int) -> str:
        file = f" of {table['file'].iloc[row]}" if "file" in table else ""
        return f"row {table['row'].iloc[row]}{file}"

    codes, found = pd.factorize(table[column], sort=True)
    if (codes < 0).any():
        raise InputError(
            f"Column {by!r} is empty at {place(codes.argmin())}, so that row is in no group. Fill "
            "it in, or choose another column for pool_by."
        )
    if column != "id" and table[column].dtype == "str":
        refuse_near_twins(data, table[column], f"the group {by!r}")
    changes = np.flatnonzero((np.diff(codes, prepend=codes[0]) != 0) & ~data.clock.opens)
    if _STEPS_A_CHANGE * len(changes) > np.count_nonzero(data.clock.step):
        raise InputError(
            f"Column {by!r} changes {len(changes):,} times within bursts, first at "
            f"{place(changes[0])}. A group must hold long stretches of a track, as an animal, a "
            "herd or a year does. Use this column as a covariate."
        )
    labels = tuple(str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in found)
    return Derived(codes.astype(np.int32), labels=labels, memory={"by": by, "parameters": names})
