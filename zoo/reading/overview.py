"""An overview of tracks before any fit: a summary of each animal, and a map."""

import contextlib
import io
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import on_map
from movezoo.reading.bursts import iso

_MARK = "Drawn by movezoo tracks"
_MARK_FIELDS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
]  # Okabe-Ito
_MARKERS = "os^"
_MOST_POINTS = 200_000


def describe_animals(tracks: Tracks) -> list[dict[str, Any]]:
    """Each animal's fixes, bursts, span, median interval and longest gap, as plain values."""
    table = tracks.table
    steps = np.where(tracks.clock.opens, np.nan, tracks.clock.step)
    elapsed = table.groupby("id")["time"].diff()
    dated = elapsed.dtype.kind == "m"
    gaps = elapsed.dt.total_seconds() / 60 if dated else elapsed * (steps / elapsed).median()
    groups = table[["id", "time", "burst"]].assign(step=steps, gap=gaps).groupby("id")
    summary = groups.agg(
        fixes=("time", "size"),
        bursts=("burst", "nunique"),
        first=("time", "min"),
        last=("time", "max"),
        interval=("step", "median"),
        longest_gap=("gap", "max"),
    )
    summary[["first", "last"]] = summary[["first", "last"]].map(iso if dated else float)
    summary = summary.round({"interval": 6, "longest_gap": 6}).reset_index().astype(object)
    return summary.where(summary.notna(), None).to_dict("records")


def check_plot_path(path: Path) -> None:
    """Raise `InputError` if `path` has an unknown suffix or is a file movezoo did not draw."""
    if path.suffix.lower() not in _MARK_FIELDS:
        raise InputError(f"--plot {path} must end in {', '.join(_MARK_FIELDS)}.")
    with contextlib.suppress(OSError):
        if path.is_file() and _MARK.encode() in path.read_bytes():
            return
    if os.path.lexists(path):
        raise InputError(f"{path} exists and movezoo did not draw it. Give --plot another name.")


def save_plot(tracks: Tracks, path: Path) -> None:
    """Write a map of the tracks to `path` atomically."""
    check_plot_path(path)
    picture, suffix = io.BytesIO(), path.suffix.lower()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _draw(tracks).savefig(
            picture, format=suffix[1:], dpi=150, metadata={_MARK_FIELDS[suffix]: _MARK}
        )
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(picture.getvalue())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise InputError(f"{path} cannot be written ({error.strerror}). Check --plot.") from None


def _draw(tracks: Tracks) -> Any:
    from matplotlib.figure import Figure

    from movezoo.maps.backdrop import Backdrop
    from movezoo.maps.plane import Plane

    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots()
    places = on_map(tracks)
    unit, metres = ("km", 1000) if np.ptp(places, axis=0).max() > 5000 else ("m", 1)
    stride = len(tracks.xy) // _MOST_POINTS + 1
    burst = tracks.table["burst"].to_numpy()
    animals = tracks.table.groupby("id").indices
    lines = []
    for number, rows in enumerate(animals.values()):
        xy = places[rows[::stride]] / metres
        xy = np.insert(xy, 1 + np.flatnonzero(np.diff(burst[rows[::stride]])), np.nan, axis=0)
        shape, colour = divmod(number, len(_COLOURS))
        style: dict[str, Any] = {
            "color": _COLOURS[colour],
            "marker": _MARKERS[shape % len(_MARKERS)],
        }
        lines += axes.plot(*xy.T, **style, lw=0.5, ms=2, mew=0, alpha=0.7, rasterized=True)
    if "too_fast" in tracks.table:
        fast = places[tracks.table["too_fast"].to_numpy()] / metres
        axes.plot(*fast.T, "kx", ms=6, rasterized=True)
        axes.set_title("\N{MULTIPLICATION SIGN} ends a step that is too fast", loc="right", size=9)
    axes.set(xlabel=f"East of the centre ({unit})", ylabel=f"North of the centre ({unit})")
    half = 0.55 * (np.ptp(places, axis=0) / [9, 7]).max() * np.array([9, 7]) + 1
    corners = (places.min(axis=0) + places.max(axis=0)) / 2 + [-half, half]
    axes.set(xlim=corners[:, 0] / metres, ylim=corners[:, 1] / metres, aspect="equal")
    Backdrop(Plane(tracks.record["projection"])).draw(axes, metres, labelled=False)
    title = f"{len(tracks.xy):,} fixes" + (f", 1 in {stride} drawn" if stride > 1 else "")
    if len(animals) > len(_COLOURS) * len(_MARKERS):
        title += f", {len(animals):,} animals (colours repeat)"
    else:
        legend = figure.legend(lines, ["id"] * len(lines), loc="outside right upper", markerscale=3)
        for text, name in zip(legend.get_texts(), animals, strict=True):
            text.set(text=printable(str(name))[:40], parse_math=False)
    axes.set_title(title, loc="left")
    return figure


def printable(text: str) -> str:
    """The user's text with control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
