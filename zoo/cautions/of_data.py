"""Warnings and notes about the data that a model was bound to."""

from typing import Any

import numpy as np
import pandas as pd

from movezoo.models.parts.caution import Caution
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Data, Tracks
from movezoo.models.parts.midpoints import WholeSteps
from movezoo.models.parts.unobserved import observed_rows
from movezoo.reading.options import some


def observed_steps(data: Data) -> int:
    """How many steps end at an observation."""
    observed = observed_rows(data)
    return int(np.count_nonzero(data.clock.step if observed is None else data.clock.step[observed]))


def usual_step(data: Data) -> float:
    """The median minutes between observations."""
    if (observed := observed_rows(data)) is None:
        return float(data.clock.interval())
    return float(Clock.of_fixes(*(np.cumsum(each)[observed] for each in data.clock)).interval())


def moves(tracks: Tracks) -> np.ndarray:
    """(row,) whether each step has a length above zero."""
    return np.r_[False, np.diff(tracks.xy, axis=0).any(axis=1)] & ~tracks.clock.opens


def about_data(data: Data) -> list[Caution]:
    """Warn of animals with no steps or no movement, and add the derived arrays' warnings."""
    found, ids = [], data.table["id"]
    steps = WholeSteps.of(data)
    stepped = pd.Series(steps.clock.step > 0, steps.ends).groupby(ids).any()
    if not stepped.all():
        found.append(
            Caution(
                "no_steps",
                f"No two fixes of {some(list(stepped.index[~stepped]))} lie in one burst, so the "
                "data say nothing of its states.",
            )
        )
    if isinstance(data, Tracks):
        still = stepped & ~pd.Series(moves(data)).groupby(ids).any()
        if still.any():
            found.append(
                Caution(
                    "still_animal",
                    f"The position of {some(list(still.index[still]))} never changes.",
                    "A dropped or faulty collar distorts the slowest state and the location "
                    "error: leave it out.",
                )
            )
    for made in data.derived.values():
        found += [Caution("data", text) for text in made.memory.get("cautions", [])]
    return found


def notes_on(data: Any) -> list[str]:
    """The notes on what the model's parts decided from the data."""
    made = getattr(data, "derived", {}).values()
    return [note for each in made for note in each.notes]
