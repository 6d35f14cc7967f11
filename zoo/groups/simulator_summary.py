"""Compare a fitted simulator with its observations, for the report's plots and for warnings."""

import jax
import numpy as np
import xarray as xr
from jax import Array
from scipy import stats

from movezoo.binding.thinning import FEWEST, MOST, site_of, thinning
from movezoo.dynamics import DRAWS, bands
from movezoo.groups import emulation
from movezoo.groups.context import Context, Part
from movezoo.inference.programs.program import compiled
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.simulators.stationary import SimulatorSummary
from movezoo.reading.options import some

_NEVER = 1e-7  # an observation with a density below this share of the peak counts as impossible


def group(context: Context) -> Part:
    """The group `dynamics`, if the model's likelihood is simulated."""
    if not (context.draws and site_of(context.target.structure)):
        return Part()
    dynamics, cautions = summarise(context.target, emulation.best_draw(context.draws.estimate))
    unreliable = "the model does not suit these data" if cautions else None
    return Part({"dynamics": dynamics}, {"unreliable": unreliable}, cautions)


def refuse_unfit_data(target: Target, cluster: str | None) -> None:
    """Refuse clusters, and too few or too many observations, for a simulated likelihood."""
    structure = target.structure
    if structure.simulated and cluster:
        raise InputError("--cluster needs a smooth likelihood, and this model's is simulated.")
    if (site := site_of(structure)) and not FEWEST <= (
        count := structure.observed[site][1].size
    ) <= MOST:
        why = "Give more" if count < FEWEST else "A simulation is too noisy for more: thin them"
        raise InputError(
            f"A simulator is fitted to between {FEWEST} and {MOST:,} observations, and {site} "
            f"has {count:,}. {why}."
        )


@compiled
def _draw(target: Target, point: Array) -> tuple[SimulatorSummary, Array, Array]:
    run = target.run(point)
    part, value, _ = run.observed[site_of(run.structure()) or ""]
    return part.summarise(value.ravel(), DRAWS), value.ravel(), part.simulator.symmetric


def summarise(target: Target, point: np.ndarray) -> tuple[xr.Dataset, list[Caution]]:
    """The group `dynamics`, and warnings about the observations."""
    announce("Simulating the fitted model")
    found, observed, symmetric = jax.device_get(_draw(target, point))
    if not np.isfinite(found.terms).all():
        return xr.Dataset(), [
            Caution(
                "simulator_diverges",
                "The simulator diverges at these values, so it explains nothing.",
            )
        ]
    table = bands(found.dynamics, found.log_density, bool(symmetric))
    group = xr.Dataset(
        {name: ("value", table[name]) for name in table.columns[1:]}
        | {"series": ("step", found.series), "log_likelihood": ("sample", found.terms[1:].sum(1))},
        {"value": table["value"].to_numpy()},
        {"site": site_of(target.structure)},
    )
    seen = abs(observed) if symmetric else observed  # a symmetric likelihood ignores the sign
    gap = thinning(seen)
    span = target.structure.observed[group.attrs["site"]][0].simulator.span
    doubts = _about_span(span, observed) or _about_fit(found, observed, seen, gap)
    return group, _about_dependence(gap, len(seen)) + doubts


def _about_dependence(gap: int, count: int) -> list[Caution]:
    if gap == 1:
        return []
    return [
        Caution(
            "autocorrelated_data",
            "The observations are autocorrelated, and the likelihood takes them as independent, "
            "so the intervals are too narrow.",
            f"Thin them to one in every {gap}, which leaves {-(-count // gap):,} of {count:,}.",
        )
    ]


def _about_span(span: tuple[float, float], observed: np.ndarray) -> list[Caution]:
    """Warn of observations far outside the simulator's span.

    `_about_fit` can miss them, as they can drag the fit to where the model does produce them.
    """
    wild = observed[abs(observed - np.mean(span)) > np.ptp(span)]
    if not len(wild):
        return []
    return [
        Caution(
            "outside_range",
            f"{len(wild):,} of the {len(observed):,} observations ({_listed(wild)}) lie far "
            f"outside the simulator's usual range, {span[0]:g} to {span[1]:g}, and they sway the "
            "estimates.",
            "Check their units, or leave them out.",
        )
    ]


def _listed(values: np.ndarray) -> str:
    return some([f"{x:.3g}" for x in values]).replace("'", "")


def _about_fit(
    found: SimulatorSummary, observed: np.ndarray, seen: np.ndarray, gap: int
) -> list[Caution]:
    """Warn of observations with negligible density, or else of a failed Kolmogorov-Smirnov test."""
    grid, log_density = found.dynamics.grid, found.log_density[0]
    wild = observed[found.terms[0] < log_density.max() + np.log(_NEVER)]
    if len(wild):
        return [
            Caution(
                "impossible_data",
                f"The fitted model cannot produce {len(wild):,} of the {len(observed):,} "
                f"observations ({_listed(wild)}), and they sway the estimates.",
                "Check their units and the model's options and fixed values, or leave them out.",
            )
        ]
    mass = np.exp(log_density)
    shares = np.interp(seen[::gap], grid, (np.cumsum(mass) - mass / 2) / mass.sum())
    test = stats.kstest(shares, "uniform")
    if test.pvalue > 0.001 or test.statistic < 0.05:  # the density is itself only an estimate
        return []
    return [
        Caution(
            "misfit",
            "The fitted model does not reproduce the observations: their cumulative shares differ "
            f"by up to {test.statistic:.0%}.",
            "Check the data's units and the model's options and fixed values.",
        )
    ]
