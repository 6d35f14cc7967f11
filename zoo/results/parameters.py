"""Named parameters from the flat unconstrained vector: draws, summary table and priors."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from movezoo.binding.prior_text import describe_prior
from movezoo.inference.effect_layout import layout_of
from movezoo.inference.estimate import Estimate
from movezoo.inference.pointwise import values_at
from movezoo.inference.programs.program import interpreted
from movezoo.inference.structure import Site
from movezoo.inference.target import Target
from movezoo.models.parts.circular import wrapped
from movezoo.models.parts.handlers.pooling import BY_GROUP, COEFFICIENTS, INDIVIDUAL, OFFSET, SPREAD
from movezoo.results.view import COLUMNS

_MODE = "state_mode"  # an axis over the modes of all the states, labelled as in 2.1


class Parameters(NamedTuple):
    """What is reported about the parameters."""

    table: pd.DataFrame  # `COLUMNS`, and the `prior_share` of each variance
    estimate: xr.Dataset
    posterior: xr.Dataset  # only the parameters that vary between draws


def name_parameters(estimate: Estimate, stored: tuple[int, ...], time_unit: str) -> Parameters:
    """Summarise an estimate as a table, point estimates and posterior draws by name.

    The table uses every draw. The posterior keeps the first draws, in the shape `stored`, which is
    (chains, draws).
    """
    target, point, size = estimate.target, estimate.point, len(estimate.point)
    points = np.vstack([point, point + 1e-6 * np.eye(size), *estimate.draws])
    values = jax.device_get(values_at(target, points))
    limits, at_limits = estimate.profile.limits if estimate.profile else np.zeros(0), {}
    if len(limits):  # resized to the shape of `points`, to avoid tracing again
        at_limits = jax.device_get(values_at(target, np.resize(limits, points.shape)))

    # The covariance splits into what the data and the prior each contribute.
    covariance, assumed = estimate.covariance, estimate.from_prior.copy()
    # The prior on an individual's effects is the population's distribution, which is learnt from
    # the data, so it does not count as prior information.
    if layout := layout_of(target):
        assumed[layout.own] = 0.0
    from_prior = covariance @ assumed @ covariance

    tables, best, posterior = [], {}, {}
    sites = target.structure.sites
    for name, site in sorted(sites.items(), key=lambda each: each[1].role in BY_GROUP):
        value = np.asarray(values[name], dtype=float)
        if site.circular:  # the estimate lies from -pi to pi, and its interval may cross an end
            value = value + (wrapped(value[0]) - value[0])
        entries, kept = entries_of(site, time_unit)
        flat = value.reshape(len(value), -1)[:, kept]
        at, slopes, sample = flat[0], flat[1 : size + 1] - flat[0], flat[size + 1 :]
        shares = [((m @ slopes) * slopes).sum(axis=0) for m in (from_prior, covariance)]
        varies = np.ptp(sample, axis=0) > 0
        lower, upper = np.quantile(sample, [0.025, 0.975], axis=0)
        # A central interval for a standard deviation could never include zero.
        if site.role == SPREAD:
            middle, limit = np.quantile(sample, [0.5, 0.95], axis=0)
            lower, upper = np.where(lower < middle / 4, [0 * limit, limit], [lower, upper])
        rows = entries.assign(
            estimate=np.median(sample, axis=0) if estimate.sampled else at,
            sd=sample.std(axis=0, ddof=1) * varies,
            lower=lower,
            upper=upper,
            # A warning that the prior dominates an individual's value would only repeat the warning
            # for its population.
            prior_share=(site.role != INDIVIDUAL) * varies * shares[0] / shares[1].clip(1e-300),
        )
        for end in range(len(limits)):
            along = at_limits[name][4 * end : 4 * end + 4].reshape(4, -1)[:, kept]
            rows = open_ends(rows, along)
        rows = rows.sort_values("state", kind="stable") if site.modes > 1 else rows
        tables += [rows] * (site.role not in (OFFSET, COEFFICIENTS))
        best[name] = labelled(site, value[0])
        if varies.any() and site.role != COEFFICIENTS:
            draws = value[size + 1 :][: np.prod(stored)]
            posterior[name] = labelled_draws(site, draws.reshape(*stored, -1))
    table = pd.concat(tables, ignore_index=True)[[*COLUMNS, "prior_share"]]
    return Parameters(table, xr.Dataset(best), xr.Dataset(posterior))


def open_ends(rows: pd.DataFrame, along: np.ndarray) -> pd.DataFrame:
    """Extend the intervals of entries that the data leave unbounded in one direction.

    `along` holds the (4, entry) values at the points of one of `Profile.limits`. A unitless entry
    that tends to a finite limit, such as a probability or a ratio that may be zero, keeps its
    estimate. For any other the estimate would only reflect the prior, so it becomes NaN.
    """
    bound, last, far, farther = along
    with np.errstate(invalid="ignore"):
        first, second = far - last, farther - far
        settles = abs(second) < 1e-3 * abs(first)
        grows = (abs(farther) > 1e3 * abs(far)) | np.isinf(farther)
        grows |= np.isclose(first, second, 0.01, 0) & (abs(first) > rows["upper"] - rows["lower"])
    limit = np.where(settles, farther.round(9), np.where(first > 0, np.inf, -np.inf))
    below = (settles | grows) & (first < 0)
    above = (settles | grows) & (first > 0)
    # A value that changes little, and stays within its interval, is not treated as unbounded.
    below &= limit < rows["lower"] + 1e-9
    above &= limit > rows["upper"] - 1e-9
    opened = (below | above).to_numpy()
    claimed = ~opened | (settles & (rows["unit"] == ""))
    return rows.assign(
        estimate=rows["estimate"].where(claimed),
        sd=rows["sd"].where(claimed),
        lower=np.where(opened, np.min([rows["lower"], bound, limit], axis=0), rows["lower"]),
        upper=np.where(opened, np.max([rows["upper"], bound, limit], axis=0), rows["upper"]),
        prior_share=rows["prior_share"].where(~opened, 0.0),  # both ends now come from the data
    )


def named_path(target: Target, points: np.ndarray, objective: np.ndarray) -> xr.Dataset:
    """An optimiser's trace: the `objective` and each `quantity`'s `value` by iteration."""
    values, sites = jax.device_get(values_at(target, points)), target.structure.sites
    sites = {
        name: site for name, site in sites.items() if site.role not in (*BY_GROUP, COEFFICIENTS)
    }
    named = xr.Dataset({k: labelled_draws(sites[k], values[k][None]) for k in sites})
    moving = quantities(named)
    value = np.reshape(list(moving.values()), (len(moving), len(points)))
    return xr.Dataset(
        {"objective": ("iteration", objective), "value": (("quantity", "iteration"), value)},
        {"quantity": np.array(list(moving), dtype=str)},
    )


def quantities(posterior: xr.Dataset) -> dict[str, np.ndarray]:
    """The (chain, draw) draws of each number that varies, by a name such as `tau[1]`."""
    found = {}
    for name, draws in posterior.items():
        for index in np.ndindex(draws.shape[2:]):
            one = draws[:, :, *index]
            labels = ", ".join(str(one[dim].item()) for dim in draws.dims[2:])
            if np.ptp(one.values) > 0:
                found[f"{name}[{labels}]" if index else str(name)] = one.values
    return found


def _axes(site: Site) -> dict[str, np.ndarray]:
    """The name and labels of each of a site's axes."""
    axes: dict[str, np.ndarray] = {}
    for axis, length in enumerate(site.shape):
        labels = np.arange(1, length + 1)
        if axis in site.state_axes and site.modes > 1:
            modes, states = np.divmod(labels - 1, length // site.modes)
            axes[_MODE] = np.array([f"{k + 1}.{m + 1}" for k, m in zip(states, modes, strict=True)])
        elif axis in site.state_axes:
            axes["destination" if "state" in axes else "state"] = labels
        elif axis == len(site.shape) - 1 and len(site.terms) == length:
            axes[f"{site.name}_term"] = np.array(site.terms)
        else:
            axes[dict(site.plates).get(axis, f"{site.name}_dim_{axis}")] = labels
    return axes


def labelled(site: Site, value: np.ndarray) -> xr.DataArray:
    """A site's value as a DataArray with named axes and its unit."""
    return xr.DataArray(value, _axes(site), list(_axes(site)), attrs={"units": site.unit})


def labelled_draws(site: Site, draws: np.ndarray) -> xr.DataArray:
    """A site's (chain, draw, ...) draws as a DataArray with named axes.

    The diagonal of a transition matrix is left out, since ArviZ cannot summarise constant zeros.
    """
    entries, kept = entries_of(site, "min")
    axes = _axes(site)
    draws = draws.reshape(*draws.shape[:2], -1)[..., kept]
    if not kept.all():
        routes = entries["state"].astype(str) + " to " + entries["term"]
        axes = {"switch" if len(axes) == 2 else f"{site.name}_switch": routes.to_numpy(str)}
    axes = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1]), **axes}
    return xr.DataArray(draws.reshape([*map(len, axes.values())]), axes, list(axes))


def entries_of(site: Site, time_unit: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A site's rows in the parameter table, and a mask of the flattened entries they show."""
    axes, rows = _axes(site), []
    for index in np.ndindex(site.shape):
        labels = {name: axes[name][i] for name, i in zip(axes, index, strict=True)}
        state = labels.pop("state", None)
        if _MODE in labels:
            number, mode = labels[_MODE].split(".")
            state, labels[_MODE] = int(number), f"mode {mode}"
        stays = site.zero_diagonal and state == labels["destination"]
        term = (": " if "destination" in labels else " ").join(map(str, labels.values()))
        rows.append((site.name, state, term, not stays))
    table = pd.DataFrame(rows, columns=["parameter", "state", "term", "kept"])
    kept = table.pop("kept").to_numpy(bool)
    table = table.astype({"state": "Int64", "term": "str"})
    return table[kept].assign(unit=site.unit.replace("min", time_unit)), kept


@interpreted
def _declared(target: Target) -> tuple[dict[str, Any], dict[str, Array], dict[str, Array]]:
    run, draws = target.run(), {}
    for name, prior in run.priors.items():
        if name in run.conjugates:
            continue
        try:
            sample = prior.sample(jax.random.key(0), (8192,)).reshape(-1, *run.sites[name].shape)
        except NotImplementedError:  # an improper prior
            continue
        inside = run.supports[name](sample)
        inside = inside.reshape(inside.shape + (1,) * (sample.ndim - inside.ndim))
        draws[name] = jax.numpy.where(inside, sample, np.nan)
    return run.priors, draws, run.values


@interpreted
def _priors(target: Target) -> dict[str, Any]:
    return target.run().priors


def prior_texts(target: Target) -> dict[str, str]:
    """Each free parameter's prior, in the order of the model."""
    priors = _priors(target)
    sites, order = target.structure.sites, target.structure.priors
    return {k: describe_prior(priors[k]) for k in order if sites[k].role != OFFSET}


def prior_table(target: Target, time_unit: str) -> pd.DataFrame:
    """Each parameter's prior, with its median and central 95% from draws."""
    priors, draws, values = jax.device_get(_declared(target))
    tables = []
    structure = target.structure
    for name, site in structure.sites.items():
        if name in structure.conjugates:  # a conjugate prior gets one row, not one for each entry
            site = site._replace(shape=())
        if site.role == OFFSET or (name not in priors and name not in target.fixed):
            continue
        entries, kept = entries_of(site, time_unit)
        entries["prior"] = describe_prior(priors[name]) if name in priors else "fixed"
        sample = values[name] if name in target.fixed else draws.get(name)
        if sample is not None:
            ends = np.nanquantile(sample.reshape(-1, len(kept))[:, kept], [0.025, 0.5, 0.975], 0)
            entries[["lower", "median", "upper"]] = ends.T
        tables.append(entries)
    columns = ["parameter", "state", "term", "prior", "lower", "median", "upper", "unit"]
    return pd.concat(tables, ignore_index=True).reindex(columns=columns)
