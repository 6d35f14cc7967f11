"""Leadership figures. Each takes what `leaders` returns, and optionally a group's name."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from movezoo.models.parts.errors import InputError
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import FAINT, INK, LITERAL, colour, label, legend, panels, title

__all__ = ["front", "initiations", "network"]

LEVEL = 0.05
ANIMALS, LINKS = 70, 120  # the most that are drawn
_GREY = "#8A939B"


def lead_unit(summary: dict[str, Any]) -> str:
    """The unit in which lead times are shown: "s" if the window is under a minute, else "min"."""
    return "min" if summary["window"] >= 1 else "s"


def of_group(result: Any, group: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ranking and links of `group`, by default the first, with leads in `lead_unit`."""
    table, links, groups = result.table, result.network, list(result.summary["groups"])
    if group and group not in groups:
        raise InputError(f"There is no group {group!r}. The groups: {', '.join(groups) or 'none'}.")
    if lead_unit(result.summary) == "s":
        table = table.assign(**(60 * table.filter(like="lead")))
    if groups:
        table, links = (each[each["group"] == (group or groups[0])] for each in (table, links))
    return table, links


def _rows(table: pd.DataFrame, columns: int) -> tuple[Chart, list[Axes]]:
    """Panels with one row for each animal."""
    figure, grid = panels(columns, columns, 1.3 + max(0.19 * len(table), min(0.35 * len(table), 3)))
    for axes in grid:
        axes.set(ylim=(len(table) - 0.5, -0.5), yticks=[])
        axes.grid(axis="x", color=INK, alpha=0.1)
    grid[0].set_yticks(range(len(table)), [*map(label, table["id"])], **LITERAL)
    return figure, grid


def _in_percent(axes: Axes) -> None:
    axes.set_xlim(0, max(axes.get_xlim()[1], 0.06))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.0%}"))


def initiations(result: Any, group: str | None = None) -> Chart:
    """Each animal's share of the departures that it began, and its lead time."""
    table, unit = of_group(result, group)[0].head(ANIMALS), lead_unit(result.summary)
    if table["share"].isna().all():
        raise InputError(
            "The group never left a rest together, so there are too few departures to tell."
        )
    figure, (left, right) = _rows(table, 2)
    y, colours = np.arange(len(table)), [colour(2) if p <= LEVEL else INK for p in table["p_value"]]
    for axes, name in ((left, "share"), (right, "lead")):
        axes.hlines(y, table[f"{name}_lower"], table[f"{name}_upper"], colors=colours, lw=1.2)
        axes.scatter(table[name], y, s=22, c=colours, zorder=3, clip_on=False)
    left.vlines(table["chance"], y - 0.5, y + 0.5, color=_GREY, ls=":")
    left.set_xlabel("Share of the departures that it joined")
    _in_percent(left)
    right.axvline(0, color=_GREY, ls=":")
    right.set_xlabel(f"Time before the others ({unit})")
    title(left, "Sets off first")
    title(right, "Lead time")
    handles = [
        Line2D([], [], color=colour(2), marker="o", label=f"Beyond chance (p at most {LEVEL})"),
        Line2D([], [], color=INK, marker="o", label="Within chance"),
        Line2D([], [], color=_GREY, ls=":", label="No leader"),
    ]
    legend(figure, handles)
    return figure.of(table.filter(regex="^(id|share|chance|lead|p_value)").assign(unit=unit))


def front(result: Any, group: str | None = None) -> Chart:
    """Each animal's share of the moving time that it spent foremost."""
    table = of_group(result, group)[0]
    if table["front"].isna().all():
        raise InputError("The group never moved together.")
    even, table = table["front"].mean(), table.head(ANIMALS)
    figure, (axes,) = _rows(table, 1)
    axes.barh(range(len(table)), table["front"].fillna(0), color=colour(1), height=0.7)
    axes.axvline(even, color=INK, ls=":")
    axes.set_xlabel("Share of the moving time spent foremost")
    _in_percent(axes)
    return figure.of(table[["id", "front"]].assign(even_share=even))


def network(result: Any, group: str | None = None) -> Chart:
    """Animals by their heading lead, with an arrow from each leader to its follower."""
    (table, links), unit = of_group(result, group), lead_unit(result.summary)
    lead = table.set_index("id")["heading_lead"].dropna().sort_values(ascending=False)
    if lead.empty:
        raise InputError(
            "No two animals' headings agree well enough, for long enough, to give a lag."
        )
    figure, (axes,) = panels(1, 1, 4.5 if len(lead) < 20 else 7)
    # Steps of the golden ratio keep animals with similar leads far apart.
    golden = (np.arange(len(lead)) * 0.618 + 0.5) % 1
    places = dict(zip(lead.index, zip(golden, lead, strict=True), strict=True))
    axes.scatter(golden, lead, s=70, color=colour(1), zorder=3)
    strongest = links.nlargest(LINKS, "correlation")
    for leader, follower in strongest[["leader", "follower"]].to_numpy():
        style = {"color": _GREY if len(strongest) < 30 else FAINT, "shrinkA": 5, "shrinkB": 6}
        arrow = {
            "arrowstyle": "-|>,head_length=0.7,head_width=0.25",
            "connectionstyle": "arc3,rad=0.08",
            **style,
        }
        axes.annotate("", places[follower], places[leader], arrowprops=arrow, zorder=1)
    for name, place in places.items():
        axes.annotate(label(name, 16), place, (7, 4), textcoords="offset points", size=9, **LITERAL)
    axes.set(xlim=(-0.05, 1.12), xticks=[], ylabel=f"Turns before the others ({unit})")
    axes.margins(y=0.1)
    axes.spines["bottom"].set_visible(False)
    arrows = strongest[["leader", "follower", "correlation"]].rename(columns={"leader": "id"})
    return figure.of(lead.reset_index().assign(unit=unit).merge(arrows, "left", "id"))
