"""Figures of the posterior draws and of the likelihood emulator's surface."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm, Normalize

from movezoo.models.parts.errors import InputError
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import COLOURS, FAINT, INK, LITERAL, label, legend, panels, title
from movezoo.results.parameters import quantities
from movezoo.results.view import FitView

_MOST_PANELS, _NATS = 12, 20


def posterior(fit: FitView) -> Chart:
    """Histograms of the first 12 quantities' draws and, if there are two or three, each pair."""
    found = quantities(fit.tree["posterior"].to_dataset()) if "posterior" in fit.tree else {}
    if not found:
        raise InputError("Every parameter is fixed, so there is no posterior to draw.")
    found = dict(itertools.islice(found.items(), _MOST_PANELS))
    draws = {label(name): each.ravel() for name, each in found.items()}
    pairs = list(itertools.combinations(draws, 2)) if len(draws) <= 3 else []
    count = len(draws) + len(pairs)
    figure, grid = panels(count, min(count, 3), 2.5 * -(-count // 3))
    for axes, (name, values) in zip(grid, draws.items(), strict=False):
        axes.hist(values, 40, density=True, color=COLOURS[3])
        for end, style in zip(np.quantile(values, [0.025, 0.5, 0.975]), ":-:", strict=True):
            axes.axvline(end, color=INK, ls=style, lw=1)
        axes.set_yticks([])
        axes.set_xlabel(name, **LITERAL)
    for axes, (across, up) in zip(grid[len(draws) :], pairs, strict=True):
        axes.plot(draws[across], draws[up], "o", color=COLOURS[0], ms=1.5, mew=0, alpha=0.3)
        _name(axes, across, up)
    chain, draw = np.indices(next(iter(found.values())).shape)
    columns = {"chain": 1 + chain, "draw": 1 + draw} | found
    return figure.of(pd.DataFrame({name: each.ravel() for name, each in columns.items()}))


def emulator(fit: FitView) -> Chart:
    """Where the model was evaluated, and the emulator's mean and variance near the posterior.

    There is a row for each of up to three pairs of parameters, with the others at the best draw.
    """
    if "emulator" not in fit.tree:
        raise InputError(f"This fit by {fit.summary['method']} has no emulator to draw.")
    found = fit.tree["emulator"].to_dataset()
    names, pairs = [label(name) for name in found["quantity"].values], found["pair"].values
    figure, grid = panels(3 * len(pairs), 3, 0.4 + 2.6 * len(pairs))
    for row, (across, up) in enumerate(pairs):
        whole, *maps = grid[3 * row : 3 * row + 3]
        x, ticks = found["point"].values[:, across], found["tick"].values
        y = found["point"].values[:, up] if up != across else found["value"].values
        handles = _evaluations(whole, found, x, y, 1)
        _name(whole, names[across], names[up] if up != across else "Log likelihood")
        title(whole, "Evaluations")
        for axes, name in zip(maps, ("mean", "variance"), strict=True):
            surface = found[name].values[row]
            title(axes, f"Emulator's {name}")
            _name(axes, names[across], names[up] if up != across else "")
            if up == across:
                axes.plot(ticks[:, across], surface[0], color=COLOURS[0])
            elif np.isfinite(surface).any():
                _map(axes, ticks[:, across], ticks[:, up], surface, name)
                if name == "variance":
                    _evaluations(axes, found, x, y, 10)
    legend(figure, handles)
    return figure.of(_points(found))


def _points(found: xr.Dataset) -> pd.DataFrame:
    """A table of the evaluated points, followed by the cells of each emulated slice.

    In a slice's rows, the parameters that it does not vary are NaN.
    """
    names, ticks = found["quantity"].values, found["tick"].values
    parts = [(found["reason"].values, found["value"].values, found["value_variance"].values)]
    places = [dict(zip(names, found["point"].values.T, strict=True))]
    for row, (across, up) in enumerate(found["pair"].values):
        x, y = np.meshgrid(ticks[:, across], ticks[:, up])
        kept = slice(1 if up == across else None)
        places.append({names[up]: y[kept].ravel(), names[across]: x[kept].ravel()})
        mean, variance = (found[name].values[row, kept].ravel() for name in ("mean", "variance"))
        parts.append((np.full(len(mean), "emulated"), mean, variance))
    return pd.concat(
        pd.DataFrame({"kind": kind, "log_likelihood": value, "variance": variance} | place)
        for (kind, value, variance), place in zip(parts, places, strict=True)
    )


def _map(axes: Axes, x: np.ndarray, y: np.ndarray, surface: np.ndarray, name: str) -> None:
    top, least = np.nanmax(surface), max(np.nanmin(surface), 1e-12)
    scale = Normalize(top - _NATS, top) if name == "mean" else LogNorm(least, 1000 * least)
    colours = "viridis" if name == "mean" else "YlOrBr"
    mesh = axes.pcolormesh(x, y, surface, norm=scale, cmap=colours)
    bar = axes.figure.colorbar(mesh, ax=axes, pad=0.02)
    bar.ax.tick_params(labelsize=8)
    for each in (mesh, *bar.ax.findobj(QuadMesh)):
        each.set(rasterized=False, edgecolor="face")  # edges close the seams between cells
    axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))


def _evaluations(axes: Axes, found: xr.Dataset, x: np.ndarray, y: np.ndarray, stride: int) -> list:
    design, finite = found["reason"].values == "design", np.isfinite(found["value"].values)
    refined = ~design & finite & (np.arange(len(x)) % stride == 0)
    marks = {
        "No likelihood": (~finite, "x", FAINT),
        "Refinement": (refined, "o", COLOURS[0]),
        "Design": (design & finite, "+", INK),
    }
    return [
        axes.plot(x[rows], y[rows], mark, color=colour, ms=3.5, mew=0.6, mfc="none", label=name)[0]
        for name, (rows, mark, colour) in marks.items()
    ]


def _name(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, **LITERAL)
    axes.set_ylabel(up, **LITERAL)
