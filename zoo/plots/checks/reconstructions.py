"""A figure of accelerometer windows beside the autoencoder's reconstructions."""

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from movezoo.accelerometer.encoder import Encoder
from movezoo.accelerometer.windows import Windows
from movezoo.plots.common.chart import Chart
from movezoo.plots.common.style import colour, label, legend, panels, title

_WINDOWS, _CHANNELS = 6, 12


def examples(first: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Choose up to six window indices from `among` that span the range of the `first` feature."""
    low, high = np.quantile(first[among], [0.02, 0.98])
    targets = np.linspace(low, high, _WINDOWS)
    return pd.unique(among[abs(first[among, None] - targets).argmin(axis=0)])


def reconstructions(
    windows: Windows, encoder: Encoder, rows: np.ndarray, held_out: bool, seed: int
) -> Chart:
    """The windows at `rows`, each beside a draw from the decoder within its 95% band."""
    given = windows.take(rows)
    mean, sd, draw = encoder.reconstruct(given, seed)
    names, seconds = windows.channels[:_CHANNELS], np.arange(windows.length) / windows.rate
    # Channels in different units share an axis only once they are scaled.
    centre, scale = encoder.scaling
    scaled = scale.max() > 5 * scale.min() or np.ptp(centre) > 20 * scale.max()
    centre, scale = (centre, scale) if scaled else (0 * centre, 1 + 0 * scale)
    figure, grid = panels(2 * len(rows), 2, 1.2 + 1.4 * len(rows))
    tables = []
    for at, (_, about) in enumerate(windows.table.iloc[rows].iterrows()):
        left, right = grid[2 * at : 2 * at + 2]
        right.sharey(left)
        for index, name in enumerate(names):
            one, ink = (at, slice(None), index), colour(index + 1)
            lines = {"value": given[one], "draw": draw[one]}
            lines |= {"lower": mean[one] - 1.96 * sd[one], "upper": mean[one] + 1.96 * sd[one]}
            shown = {key: (line - centre[index]) / scale[index] for key, line in lines.items()}
            left.plot(seconds, shown["value"], color=ink, lw=0.8)
            right.plot(seconds, shown["draw"], color=ink, lw=0.8)
            right.fill_between(seconds, shown["lower"], shown["upper"], color=ink, alpha=0.15, lw=0)
            place = {"id": about["id"], "time": about["time"], "channel": name, "seconds": seconds}
            tables.append(pd.DataFrame(place | lines))
        time, seen = about["time"], about.get("label")
        when = (
            f"{time:%Y-%m-%d %H:%M:%S} UTC" if isinstance(time, pd.Timestamp) else f"{time:,.1f} s"
        )
        title(
            left, f"{label(about['id'], 20)}, {when}" + f": {label(seen, 18)}" * pd.notna(seen), 9
        )
        title(right, "Drawn from its features, with the 95% band", 9)
        for axes in (left, right):
            axes.margins(x=0.01)
            axes.locator_params(axis="y", nbins=4)
    for axes in grid[-2:]:
        axes.set_xlabel("Seconds")
    if scaled:
        figure.supylabel("Standard deviations from the channel's mean", size=10)
    handles = [Line2D([], [], color=colour(k), label=label(n)) for k, n in enumerate(names, 1)]
    heading = "Held-out windows" if held_out else "Windows"
    heading += " and reconstructions. Level, size and rhythm should match; phase is not kept."
    legend(figure, handles, heading)
    return figure.of(pd.concat(tables))
