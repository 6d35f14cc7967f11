"""A figure of random effects: how animals differ in a pooled fit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from movezoo.models.parts.errors import InputError
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import LITERAL, colour, label, panels
from movezoo.plots.states.intervals import scale_and_title
from movezoo.results.individuals import pooling
from movezoo.results.view import FitView, state_label

_NAMED = 80  # groups, beyond which their names would not fit
_PANELS = 12


def by_quantity(fit: FitView) -> list[tuple[str, pd.Series, pd.DataFrame]]:
    """For each pooled scalar: its label, its population row, and its rows for each `group`."""
    table, found = fit.parameters.fillna({"state": 0}), []
    for name in pooling(fit.summary).get("parameters", []):
        for state, whole in table[table["parameter"] == name].groupby("state"):
            own = table[(table["parameter"] == f"{name}_individual") & (table["state"] == state)]
            for _, row in whole.iterrows():
                column = f"{row['term']} " * (len(whole) > 1)
                rows = own[own["term"].str.startswith(column)]
                words = [name, column.strip(), state_label(fit, state) if state else ""]
                group = rows["term"].str.removeprefix(column)
                found.append((", ".join(filter(None, words)), row, rows.assign(group=group)))
    if not found:
        raise InputError("No parameter was pooled. Name some with --set pooled=.")
    return found


def individuals(fit: FitView) -> Chart:
    """Each animal's estimate with its 95% interval, about the population's line and band.

    Every panel has the animals in the order of the first's estimates. There are at most 12 panels.
    """
    quantities = by_quantity(fit)[:_PANELS]
    order = quantities[0][2].sort_values("estimate")["group"]
    columns = len(quantities) if len(quantities) <= 4 else 3
    height = 1.0 + np.clip(0.13 * len(order), 1.2, 0.13 * _NAMED)
    height = height if len(order) <= _NAMED else 5.0
    figure, grid = panels(len(quantities), columns, height * -(-len(quantities) // columns))
    for number, (axes, (name, whole, rows)) in enumerate(zip(grid, quantities, strict=True)):
        rows = rows.set_index("group").loc[order]
        _panel(axes, whole, rows)
        scale_and_title(axes, rows, name, size=9)
        named = len(order) <= _NAMED and number % columns == 0
        names = [label(each, 20) for each in order] * named
        axes.set_yticks(range(len(names)), names, size=7 if len(order) > 20 else 9, **LITERAL)
    drawn = [row for _, whole, rows in quantities for row in (whole.name, *rows.index)]
    return figure.of(fit.parameters.loc[drawn])


def _panel(axes: Axes, whole: pd.Series, rows: pd.DataFrame) -> None:
    y, ink = np.arange(len(rows)), colour(whole["state"])
    axes.axvspan(whole["lower"], whole["upper"], color=ink, alpha=0.15, lw=0)
    axes.axvline(whole["estimate"], color=ink, lw=1)
    axes.hlines(y, rows["lower"].to_numpy(), rows["upper"].to_numpy(), colors=ink, lw=1.2)
    axes.scatter(rows["estimate"].to_numpy(), y, 12, ink, zorder=3)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
