"""Multiple imputation: regularly spaced tracks drawn from a stored continuous-time fit.

They are for models that cannot use the irregular times of the fixes.
"""

import os
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from movezoo.models.parts.data import Tracks, TrackScales
from movezoo.models.parts.errors import InputError
from movezoo.paths.places import Places
from movezoo.paths.prediction import MOST_PATHS, predict
from movezoo.paths.schedule import Schedule
from movezoo.reading.positions.projection import as_read
from movezoo.reading.times.parsing import MINUTES
from movezoo.reading.tracks import read_tracks
from movezoo.results.fit import Fit, load


@dataclass(frozen=True)
class RegularPaths:
    """Tracks that differ only in `xy`. Their table holds the mean path."""

    tracks: list[Tracks]
    record: dict[str, Any]  # how they were drawn


def regular_paths(
    fit: Fit | str | os.PathLike[str],
    *,
    paths: int = 10,
    every: float | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> RegularPaths:
    """Paths that `movezoo.fit` takes in place of tracks. It fits each, and pools the results.

    Args:
        fit: a fit of a model with `IntegratedOU`, or its folder.
        paths: how many to draw.
        every: minutes between positions. By default the fit's median interval, to two digits.
        seed: the same seed gives the same paths.
        progress: whether to say on standard error how far the work has come.
        reading: options of `read_tracks` for the paths, such as `exclude`.
    """
    if not (isinstance(paths, Integral) and 2 <= paths <= MOST_PATHS):
        raise InputError(f"Pooling takes from 2 to {MOST_PATHS:,} --paths, not {paths!r}.")
    fit = fit if isinstance(fit, Fit) else load(fit)
    summary, interval = fit.summary, fit.summary["scales"].get("interval", 1.0)
    every = float(f"{interval:.2g}") if every is None else every
    drawn = predict(fit, every=every, paths=paths, seed=seed, progress=progress)
    places, schedule = Places(fit), Schedule.of(fit)
    x, y = places.names
    scale = places.record.get("metres_per_unit", 1.0)
    mean = predict(fit, every=every, seed=seed, progress=progress)[["id", "time", x, y, "burst"]]
    mean[[x, y]] *= scale

    known = {"id": "id", "time": "time", "x": x, "y": y, "burst": "burst"}
    known |= {"crs": places.crs or "metres", "timezone": summary["data"]["options"].get("timezone")}
    if not schedule.dated:
        known["time_unit"] = next(name for name, unit in MINUTES.items() if unit == schedule.unit)
    for name in reading.keys() & known.keys() - {"timezone"}:
        raise InputError(f"Paths take their {name} from the fit, so leave that option out.")
    # The fixes were screened when they were fitted, so the paths are not screened again. They also
    # use the same kind of projection as the fixes did.
    keep = ["still", "jumps", "copies", *([] if places.local else ["flat-map"])]
    base = read_tracks(mean, **known | {"keep": keep} | reading)
    rows, projection = base.table["row"].to_numpy() - 1, base.record["projection"]
    animal = base.table["id"].to_numpy()
    each = [
        as_read(own[[x, y]].to_numpy()[rows] * scale, projection, animal)
        for _, own in drawn.groupby("path")
    ]

    note = (
        f"These positions are not fixes. They are the mean path every {every:g} minutes under a "
        f"fit of {summary['model']}, and the results are pooled over {paths} paths drawn from it."
    )
    doubts = [] if fit.converged else ["The fit that the paths were drawn from did not converge."]
    if every < 0.75 * interval:
        doubts.append(
            f"The paths have a position every {every:g} minutes, and the fixes one every "
            f"{interval:.3g}. Such short steps show {summary['model']}'s assumptions as much as "
            "the animal. Give a longer --every."
        )
    record = base.record | {"inputs": summary["data"]["inputs"], "notes": [note]}
    record["keep"] = summary["data"].get("keep", ["all"])
    record["warnings"] = doubts + record["warnings"]
    base = replace(base, record=record, scales=TrackScales.measure(base.clock, each[0], 0.0))
    how = {"count": int(paths), "every": float(every), "model": summary["model"], "seed": int(seed)}
    return RegularPaths([replace(base, xy=xy) for xy in each], how)
