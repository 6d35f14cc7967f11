"""Figures for nonparametric models: the number of states and the duration distributions."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from movezoo.models.parts.errors import InputError
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import FAINT, INK, colour, label, legend, panels, title
from movezoo.results.view import FitView, state_label, with_state_names

_BARS = 60


def _group(fit: FitView) -> xr.Dataset:
    if "open_ended" not in fit.tree:
        advice = "See the original fit" if "state_counts" in fit.summary else "Try the model idhmm"
        raise InputError(f"This fit did not choose its number of states. {advice}.")
    return fit.tree["open_ended"].dataset


def state_count(fit: FitView) -> Chart:
    """The posterior over the number of states, in all the chains and in each."""
    counts = _group(fit)["count"].values
    numbers = np.arange(max(counts.min() - 1, 1), counts.max() + 2)
    shares = (counts[..., None] == numbers).mean(axis=1)
    figure, (axes,) = panels(1, 1, 2.8)
    axes.bar(numbers, shares.mean(axis=0), color=FAINT)
    for offset, own in zip(np.linspace(-0.3, 0.3, len(shares) + 2)[1:], shares, strict=False):
        axes.plot(numbers + offset, np.where(own > 0, own, np.nan), "o", color=INK, ms=3.5)
    axes.set(
        xlabel="States that hold 10 observations or more", ylabel="Probability", ylim=(0, 1.05)
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    dot = Line2D([], [], color=INK, marker="o", ms=3.5, ls="", label="One chain")
    legend(figure, [Patch(color=FAINT, label="All chains"), dot])
    chains = {f"chain_{number}": own for number, own in enumerate(shares, 1)}
    return figure.of(pd.DataFrame({"states": numbers, "probability": shares.mean(axis=0)} | chains))


def durations(fit: FitView) -> Chart:
    """Each state's estimated distribution of bout lengths, in steps.

    Neighbouring lengths share a bar where there are many. The last row of each state's table, which
    has no `to`, holds the longer bouts.
    """
    if "length" not in _group(fit):
        raise InputError(
            "This fit's bouts have no distribution of their own. See the figure bouts."
        )
    lengths = _group(fit)["length"].values
    states, told = len(lengths), lengths.shape[1] - 1
    reach = (lengths[:, :-1].cumsum(axis=1) < 0.97 * (1 - lengths[:, -1:])).sum(axis=1)
    tables, columns = [], 2 if states in (2, 4) else 3
    figure, grid = panels(states, columns, 0.6 + 2.2 * -(-states // columns))
    for state, (axes, own, far) in enumerate(zip(grid, lengths, reach, strict=True), 1):
        last = min(max(int(1.1 * far) + 2, 10), told)
        firsts = np.arange(0, last, -(-last // _BARS))
        shares, edges = np.add.reduceat(own, [*firsts, last]), np.r_[firsts, last] + 0.5
        axes.stairs(shares[:-1], edges, fill=True, color=colour(state), lw=0)
        axes.locator_params(nbins=4, integer=True, min_n_ticks=3)
        title(axes, f"{label(state_label(fit, state))} ({shares[-1]:.0%} are longer)")
        ends = {"from": edges + 0.5, "to": np.r_[edges[1:] - 0.5, np.nan], "probability": shares}
        tables.append(pd.DataFrame({"state": state} | ends))
    figure.supxlabel("Length of a bout, in steps", size=10)
    figure.supylabel("Probability", size=10)
    return figure.of(with_state_names(fit, pd.concat(tables)))
