"""The groups of a fit's DataTree that describe its observations. docs/outputs.md lists them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from movezoo.cautions import of_data
from movezoo.groups import raw_signal
from movezoo.groups.context import Context, Part
from movezoo.inference import passes
from movezoo.inference.decoding import States
from movezoo.inference.structure import Structure
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.data import Data, Series, Tracks
from movezoo.models.parts.emissions.group_size import ANIMALS, counts_in
from movezoo.models.parts.handlers.streams import streams_in
from movezoo.models.parts.midpoints import at_fixes
from movezoo.models.parts.unobserved import observed_rows

LAGS = 30


def group(context: Context) -> Part:
    """`observed_data`, `constant_data` and `signal`, with the record of how the data were read."""
    data, observed = context.target.data, observed_data(context.target)
    groups = {"observed_data": observed}
    fingerprints = {"values": sorted(map(fingerprint, observed.values())), "steps": None}
    summary: dict[str, Any] = {
        "data": None,
        "observed": list(observed),
        "fingerprints": fingerprints,
    }
    if not isinstance(data, Tracks | Series):
        count = max(len(np.atleast_1d(value)) for value in observed.values())
        return Part(groups, summary | {"observations": count})
    clusters = {} if context.clusters is None else {"cluster": ("observation", context.clusters)}
    groups["constant_data"] = constant_data(data).assign(clusters)
    groups[raw_signal.GROUP] = raw_signal.group(data)
    record = {"kind": type(data).__name__.lower(), **data.record}
    cautions = [Caution("reading", text) for text in record.pop("warnings")]
    notes = [*record.pop("fit_notes", []), *context.summary["notes"], *of_data.notes_on(data)]
    summary["fingerprints"]["steps"] = fingerprint(data.clock.step)
    summary |= {"data": record, "observations": len(data.clock.step), "notes": notes}
    return Part(groups, summary, cautions + of_data.about_data(data))


def observed_data(target: Target) -> xr.Dataset:
    """The group `observed_data`: the values of each observed site."""
    data, structure, variables = target.data, target.structure, {}
    rows = len(data.clock.step) if isinstance(data, Tracks | Series) else None
    for name, value in passes.observed(target).items():
        plates = dict(structure.plates.get(name, ()))
        dims = [plates.get(axis, f"{name}_dim_{axis}") for axis in range(value.ndim)]
        if _holds_counts(structure, name) and (value % 1 == 0).all():
            value = value.astype(int)
        if value.shape[:1] == (rows,):
            dims[0] = "observation"
        variables[name] = xr.DataArray(value, dims=dims)
        if isinstance(data, Tracks) and value.shape == data.xy.shape:
            variables[name] = _along(variables[name], "axis", ["east", "north"])
        elif isinstance(data, Series) and value.shape == data.values.shape:
            variables[name] = _along(variables[name], "column", list(data.columns))
    dataset = xr.Dataset(variables)
    named = {name for plates in structure.plates.values() for _, name in plates}  # count from 1
    unlabelled = {d: n for d, n in dataset.sizes.items() if d not in dataset.coords}
    return dataset.assign_coords({d: np.arange(n) + (d in named) for d, n in unlabelled.items()})


def _holds_counts(structure: Structure, name: str) -> bool:
    streams = structure.hidden.streams if structure.hidden else {}
    part = streams[name].site.emission if name in streams else structure.observed[name][0]
    try:
        return bool(part.support.is_discrete)
    except (AttributeError, NotImplementedError):  # a user's distribution need declare no support
        return False


def _along(array: xr.DataArray, dim: str, labels: list[str]) -> xr.DataArray:
    return array.rename({array.dims[-1]: dim}).assign_coords({dim: labels})


def fingerprint(array: Any) -> str:
    """A hash by which two fits can tell that they saw the same numbers, to seven digits."""
    return hashlib.sha256(np.asarray(array, dtype=np.float32).tobytes()).hexdigest()


def constant_data(data: Data) -> xr.Dataset:
    """The group `constant_data`: each observation's animal, time and coordinates or values."""
    table = data.table
    own = list(data.columns) if isinstance(data, Series) else list(table.columns[2:4])
    time = table["time"].dt.tz_localize(None) if table["time"].dtype.kind == "M" else table["time"]
    columns = {"time": time, "step": data.clock.step, "burst": table["burst"], "row": table["row"]}
    if isinstance(data, Series) and "order" in data.record and ANIMALS in table:
        columns[ANIMALS] = counts_in(data)
    labels = {"given_column": own}
    for name in table.columns.intersection(["id", "file"]):
        codes, names = pd.factorize(table[name])
        columns[f"{name}_index"], labels[name] = codes.astype(np.int32), list(names)
    dataset = xr.Dataset({k: ("observation", np.asarray(v)) for k, v in columns.items()}, labels)
    return dataset.assign(given=(("observation", "given_column"), table[own].to_numpy(float)))


def decoded(states: States, data: Data, sites: Sequence[str] = ()) -> xr.Dataset:
    """The group `decoded`: state probabilities, sequences and residuals. States count from 1.

    `sites` names the residuals, if each site gives one.
    """
    further = [made.labels.column for made in streams_in(data) if made.labels.present]
    parts = states.residuals.shape[1] - len(further)
    names = list(data.columns) if isinstance(data, Series) else ["east", "north"]
    if parts > 1 and len(sites) == parts + len(further):
        names = list(sites[:parts])
    residuals, opens = states.residuals, data.clock.opens
    if (fixes := observed_rows(data)) is not None:
        residuals, opens = at_fixes(data, residuals), opens[fixes]
        states = states._replace(residuals=np.full_like(states.residuals, np.nan))
        states.residuals[fixes] = residuals
    quantiles, correlations = _residual_checks(residuals, opens)
    modes: dict[str, tuple] = {}
    if states.modes is not None and states.best_mode is not None:
        modes["best_mode"] = "observation", states.best_mode + 1
        modes["mode_probability"] = ("observation", "mode", "state"), states.modes
    return xr.Dataset(
        {
            "best_state": ("observation", states.best + 1),
            "probability": (("observation", "state"), states.probabilities),
            "sampled_states": (("sample", "observation"), states.draws + 1),
            "scored": ("observation", states.scored),
            "log_density": ("observation", np.where(states.scored, states.log_density, 0.0)),
            "bout_survival": (("minutes", "state"), states.bout_survival),
            "residual": (("observation", "part"), states.residuals),
            "residual_quantile": quantiles,
            "residual_correlation": correlations,
            **({} if states.wild is None else {"wild": ("observation", states.wild)}),
            **modes,
        },
        {
            "state": 1 + np.arange(states.probabilities.shape[1]),
            "minutes": states.minutes,
            "part": np.array(
                [*(names if len(names) == parts else range(1, parts + 1)), *further], dtype=str
            ),
        },
    )


def _residual_checks(residuals: np.ndarray, opens: np.ndarray) -> tuple[xr.DataArray, xr.DataArray]:
    """The residuals' Q-Q quantiles, and their autocorrelations within bursts.

    Unlike the residuals themselves, neither can reveal an animal's path.
    """
    present = ~np.isnan(residuals)
    edge = -special.ndtri(0.5 / max(int(present.any(axis=1).sum()), 2))
    normal = np.linspace(-edge, edge, 201)
    quantiles = np.empty((len(normal), residuals.shape[1]))
    for part, column in enumerate(residuals.T):
        quantiles[:, part] = np.nanquantile(column, special.ndtr(normal), method="hazen")

    centred = np.where(present, residuals - np.nanmean(residuals, axis=0), 0.0)
    burst, lags = np.cumsum(opens), np.arange(1, LAGS + 1)
    products = [(burst[k:] == burst[:-k]) @ (centred[k:] * centred[:-k]) for k in lags]
    correlations = np.array(products) / (centred**2).sum(axis=0).clip(1e-300)
    return (
        xr.DataArray(quantiles, {"normal": normal}, ["normal", "part"]),
        xr.DataArray(correlations, {"lag": lags}, ["lag", "part"]),
    )
