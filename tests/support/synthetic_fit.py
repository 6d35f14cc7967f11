"""Fits made up in NumPy, for tests of what is done with one."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.groups import data_groups
from movezoo.inference.decoding import States
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks
from movezoo.results.fit import FORMAT, Fit

DWELL_MEAN = 40.0


def fixes(minutes, start="2024-05-01", ids="a", **options):
    """Tracks with fixes at these minutes after `start`, in UTC."""
    time = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(minutes, "min")
    walk = 1000.0 + 7 * np.arange(len(minutes))
    table = pd.DataFrame({"id": ids, "time": time, "x": walk, "y": walk})
    return read_tracks(table, **{"max_gap": 1e4} | options)


def synthetic_fit(ids=("a", "b"), rows=150, states=2, times="dates", columns=(), **summary):
    """A fit of random walks, or of a series if `columns` are named.

    `times` is "dates", "numbers" or None. `summary` replaces entries of the summary.
    """
    rng, total = np.random.default_rng(0), len(ids) * rows
    best = 1 + np.cumsum(rng.random(total) < 5 / DWELL_MEAN) % max(states, 1)
    table = pd.DataFrame({"id": np.repeat(sorted(ids), rows)})
    minutes = np.tile(5 * np.arange(rows), len(ids))
    if times == "dates":
        table["time"] = pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(minutes, "min")
    elif times:
        table["time (min)"] = minutes
    if columns:
        table[list(columns)] = 3 * best[:, None] + rng.normal(size=(total, len(columns)))
        data = read_series(table)
    else:
        table[["x", "y"]] = 5000 + np.cumsum(10 * best[:, None] * rng.normal(size=(total, 2)), 0)
        data = read_tracks(table)
    return fit_of(data, best if states else None, states, **summary)


def fit_of(data, best, /, states=2, probability=None, samples=None, **summary):
    """A fit of what a reader returned. States count from 1, and are certain unless told."""
    kind = type(data).__name__.lower()
    name, dim, values = (
        ("position", "axis", data.xy) if kind == "tracks" else ("value", "column", data.values)
    )
    groups = {
        "observed_data": xr.Dataset({name: (("observation", dim), values)}),
        "constant_data": data_groups.constant_data(data),
        **_parameters(max(states, 1)),
    }
    if states:
        best, scored = np.asarray(best, np.int8) - 1, data.clock.step > 0
        minutes = np.geomspace(0.1, 1e5, 400)
        errors = np.random.default_rng(1).normal(size=values.shape)
        found = States(
            probabilities=np.eye(states)[best] if probability is None else np.array(probability),
            best=best,
            draws=np.tile(best, (4, 1)) if samples is None else np.array(samples, np.int8) - 1,
            log_density=np.full(len(best), -1.0),
            residuals=np.where(scored[:, None], errors, np.nan),
            scored=scored,
            minutes=minutes,
            bout_survival=np.exp(-minutes[:, None] / np.full(states, DWELL_MEAN)),
        )
        groups["decoded"] = data_groups.decoded(found, data)
    summary = {
        "format": FORMAT,
        "model": "made-up",
        "own_model": False,
        "description": "A model that was never run.",
        "states": states,
        "free_parameters": 2 * max(states, 1),
        "options": {"states": states},
        "fixed": {"error": 10.0},
        "scales": {name: np.asarray(v).tolist() for name, v in data.scales._asdict().items()},
        "method": "laplace",
        "seed": 0,
        "converged": True,
        "warnings": [],
        "priors": {"tau": "LogNormal(2, 2)", "dwell_mean": "LogNormal(4, 2)"},
        "inference": {"starts": 4, "starts_agreed": 3},
        "observations": len(values),
        "log_likelihood": -1.0 * len(values),
        "data": {"kind": kind, **data.record},
        "locations": True,
        "versions": {"movezoo": "0.1.0", "jax": "0.1"},
    } | summary
    root = xr.Dataset(attrs={"format": FORMAT, "summary": json.dumps(summary)})
    return Fit(xr.DataTree.from_dict({"/": root} | groups))


def _parameters(states):
    """`error` is fixed, `speed` is derived, and the prior sets the first state's `tau`."""
    each = np.arange(1, states + 1)
    sites = {
        "tau": (2.0 * each, "min"),
        "speed": (5.0 * each**2, "m/min"),
        "dwell_mean": (np.full(states, DWELL_MEAN), "min"),
    }
    rows = [
        (name, k, "", x, 0.1 * x, 0.8 * x, 1.2 * x, unit, 0.9 * (name == "tau" and k == 1))
        for name, (values, unit) in sites.items()
        for k, x in enumerate(values, 1)
    ] + [("error", 0, "", 10.0, 0.0, 10.0, 10.0, "m", 0.0)]
    names = [
        "parameter",
        "state",
        "term",
        "estimate",
        "sd",
        "lower",
        "upper",
        "unit",
        "prior_share",
    ]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    estimate = {name: ("state", values) for name, (values, _) in sites.items()} | {"error": 10.0}
    return {
        "parameters": xr.Dataset({name: ("entry", list(values)) for name, values in columns}),
        "estimate": xr.Dataset(estimate, {"state": each}),
    }
