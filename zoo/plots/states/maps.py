"""Maps of tracks coloured by state."""

import numpy as np
from matplotlib.axes import Axes

from movezoo.models.parts.flat_map import is_local, to_map
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.observations import animals, best_states, constants, given
from movezoo.plots.common.style import FAINT, INK, WIDTH, colour, label, panels, state_legend, title
from movezoo.results.view import FitView

_POINTS = 150_000
_MAPS = 64


def tracks(fit: FitView) -> Chart:
    """A map for each animal, with each fix in the colour of its most probable state.

    North is up. Over 64 animals share one map, and over 150,000 fixes are thinned evenly.
    """
    xy, best, rows = _metres(fit), best_states(fit)[0], animals(fit)
    burst = constants(fit)["burst"].values
    if len(rows) > _MAPS:
        rows = {f"All {len(rows):,} animals": slice(0, len(xy))}
    columns = len(rows) if len(rows) <= 3 else min(int(np.ceil(len(rows) ** 0.5)), 6)
    side = min(WIDTH / columns, 6.5)
    figure, grid = panels(len(rows), columns, 0.5 + (side + 0.2) * -(-len(rows) // columns))
    usual = np.median([np.ptp(xy[own], axis=0).max() for own in rows.values()])
    shared, thinned = np.ptp(xy, axis=0).max() < 1.6 * usual, False
    drawn = []
    for axes, (name, own) in zip(grid, rows.items(), strict=True):
        stride = -(-(own.stop - own.start) // (_POINTS // len(rows))) if len(xy) > _POINTS else 1
        kept, thinned = slice(own.start, own.stop, stride), thinned or stride > 1
        drawn.append(np.r_[kept])
        path = np.insert(xy[kept], 1 + np.flatnonzero(np.diff(burst[kept])), np.nan, axis=0)
        axes.plot(*path.T, color=FAINT, lw=0.4)
        size = np.clip(45 * side / len(path) ** 0.5, 1.2, 4)
        # The slowest state covers least ground, so it goes on top.
        for state in np.unique(best[kept])[::-1]:
            points = xy[kept][best[kept] == state].T
            axes.plot(*points, "o", color=colour(state), ms=size, mew=0)
        frame(axes, xy if shared else xy[own])
        title(axes, label(name, int(9 * side)), 10 if columns < 4 else 8)
    state_legend(figure, fit, "The fixes are thinned evenly" if thinned else None)
    shown = np.concatenate(drawn)
    return figure.of(fit.states.iloc[shown].assign(east=xy[shown, 0], north=xy[shown, 1]))


def _metres(fit: FitView) -> np.ndarray:
    """(row, 2) metres east and north on one map, for drawing.

    The coordinates are projected again if the model observed steps or used local metres.
    """
    coordinates, data = given(fit, "tracks").values, fit.summary["data"]
    for observed in fit.tree["observed_data"].dataset.data_vars.values():
        if observed.dims == ("observation", "axis") and not is_local(data):
            return observed.values
    return to_map(coordinates, data["projection"])


def frame(axes: Axes, xy: np.ndarray) -> None:
    """Set square axis limits around `xy`, with a scale bar in place of ticks."""
    low, high = xy.min(axis=0), xy.max(axis=0)
    side = 1.2 * ((high - low).max() or 10)
    left, bottom = (low + high - side) / 2 - [0, 0.04 * side]
    axes.set(xlim=(left, left + side), ylim=(bottom, bottom + side), aspect="equal")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=FAINT)
    power = 10 ** np.floor(np.log10(side / 4))
    length = max(n * power for n in (1, 2, 5) if n == 1 or n * power <= side / 4)
    end = 0.04 + length / side
    axes.plot([0.04, end], [0.05, 0.05], color=INK, lw=1.5, transform=axes.transAxes)
    text = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
    axes.text(end + 0.03, 0.05, text, size=8, va="center", transform=axes.transAxes)
