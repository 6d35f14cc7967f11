"""Additional data streams: columns that are conditionally independent given the hidden state."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro.distributions import LogNormal, Normal, Uniform

from movezoo.models.parts import columns
from movezoo.models.parts.data import Data, Derived
from movezoo.models.parts.declare import about
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.measured import FAMILIES, Measured
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.known import traced
from movezoo.models.parts.naming import Listed, items

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Stream(NamedTuple):
    """The `labels` of a stream's derived arrays, whose `rows` are its values and their jitter."""

    site: str
    column: str
    family: str
    masses: tuple[bool, bool]  # at 0 and at 1
    present: bool  # new data for an earlier fit may lack it


def streams_in(data: Any) -> list[Derived]:
    """The derived arrays of each additional stream in the data."""
    return [d for d in getattr(data, "derived", {}).values() if isinstance(d.labels, Stream)]


def streaming(model: Callable[[Data], Any], data: Data, *, streams: Listed = "") -> None:
    """Run the model and add a stream for each COLUMN:FAMILY that `streams` lists."""
    chain, z, sites = traced(model, data)
    taken = set(sites)
    for each in items(streams):
        column, _, family = (part.strip() for part in each.rpartition(":"))
        if not column or (family := family.lower()) not in FAMILIES:
            raise InputError(
                f"streams takes COLUMN:FAMILY, as in streams=depth:gamma, not {each!r}. The "
                f"families are {', '.join(FAMILIES)}."
            )
        stem = re.sub(r"\W+", "_", column).strip("_")
        if f"{stem}_mean" in taken:
            raise InputError(f"streams would make a second {stem}_mean. Rename or drop {column!r}.")
        site = f"{stem}_stream" if stem in taken else stem
        taken |= {site, f"{stem}_mean"}
        made = derive(data, f"{stem}_stream", partial(_read, site, column, family))
        with numpyro.plate("state", chain.states):
            emission = _emission(stem, made)
        if made.labels.present:
            numpyro.sample(site, Switching(z, emission, data.clock), obs=made.rows[0])


def _emission(stem: str, made: Derived) -> Measured:
    """Sample the parameters. The rounding keeps the likelihood bounded when values repeat."""
    family, (centre, size, rounding) = FAMILIES[made.labels.family], made.constants

    def sample(name: str, prior: Any, example: tuple[float, float]) -> Any:
        with about(example=example):
            return numpyro.sample(f"{stem}_{name}", prior)

    if family.high == 1:
        mean = sample("mean", Uniform(), (0.2, 0.8))
    else:
        prior = LogNormal(jnp.log(centre), 2.0) if family.low == 0 else Normal(centre, 3 * size)
        mean = sample("mean", prior, (2.0, 12.0))
    spread = None
    if family.spread == "sd":
        spread = jnp.hypot(sample("sd", LogNormal(jnp.log(size), 2.0), (1.0, 4.0)), rounding)
    elif family.spread:
        total = sample(family.spread, LogNormal(1.5, 2.0), (8.0, 8.0))
        spread = 1 / (1 / total + 4 * rounding**2)
    zero, one = (
        sample(name, Uniform(), (0.1, 0.1)) if needed else None
        for name, needed in zip(("zero", "one"), made.labels.masses, strict=True)
    )
    return Measured(made.labels.family, mean, spread, zero, one, made.rows[1][:, None])


def _read(site: str, name: str, family: str, data: Data, memory: Any) -> Derived:
    """Read a stream's values and scales. Data with no record are placeholders for a simulation."""
    column, rows, blank = columns.column(data, name), len(data.table), not data.record
    if column is None and memory is None and not blank:
        raise columns.lacking(data, name, "streams")
    values = np.full(rows, np.nan) if column is None else _values(data, column, family)
    values[data.clock.step == 0] = np.nan
    kind = FAMILIES[family]
    ends = [(values == end) & bool(kind.spread) for end in (kind.low, kind.high)]
    if memory is None:
        between = values[~(np.isnan(values) | ends[0] | ends[1])]
        scales = (1.0, 1.0, 0.0) if column is None else _scales(name, between)
        memory = {"scales": scales, "masses": [bool(each.any()) for each in ends]}
    for each, fitted in zip(ends, memory["masses"], strict=True):
        if each.any() and not fitted:
            raise InputError(
                f"{columns.place(data, column, int(each.argmax()))} never occurred in the fitted "
                f"data, so their {family} stream gives it no chance. Clear such cells, or fit "
                "data that have some."
            )
    present = bool(blank or not np.isnan(values).all())
    stream = Stream(site, name, family, tuple(memory["masses"]), present)
    jitter = np.random.default_rng(0).random(rows)
    return Derived((values, jitter), np.array(memory["scales"]), stream, memory)


def _values(data: Data, column: pd.Series, family: str) -> np.ndarray:
    given = column
    if column.dtype.kind not in "biuf":
        given = column.astype("str").str.lower().replace(_TRUTH if family == "bernoulli" else {})
    values = pd.to_numeric(given, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    filled = column.notna().to_numpy()
    if (unread := filled & np.isnan(values)).any():
        # One word among decimal commas makes the whole column text, so report the word.
        words = unread & ~given.str.fullmatch(r"[-+]?\d+,\d+").to_numpy(bool)
        row = int((words if words.any() else unread).argmax())
        raise InputError(
            f"{columns.place(data, column, row)} is not one clear number. Write plain numbers, and "
            "leave a missing value empty."
        )
    if (outside := filled & ~FAMILIES[family].holds(values)).any():
        raise InputError(
            f"{columns.place(data, column, int(outside.argmax()))} cannot come from a {family} "
            f"stream, which takes {FAMILIES[family].range}. Mend it, or choose another family."
        )
    return values


def _scales(name: str, values: np.ndarray) -> tuple[float, float, float]:
    """The mean, the standard deviation, and that of the rounding."""
    if not (gaps := np.diff(np.unique(values))).size:
        raise InputError(
            f"Column {name!r} is empty or constant, apart from any values at the ends of its "
            "family's range. Leave it out of streams or, if it has two values, use bernoulli."
        )
    return float(values.mean()), float(values.std()), float(gaps.min() / 12**0.5)
