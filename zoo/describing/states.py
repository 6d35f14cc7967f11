"""The summary's `state_descriptions`: each state's words and measures, as plain JSON."""

from typing import Any

import numpy as np

from movezoo.binding.inputs import time_unit
from movezoo.describing import units
from movezoo.describing.measures import Measures
from movezoo.describing.words import in_words
from movezoo.groups.context import Context, Part
from movezoo.models.parts.data import Tracks

KEY = "state_descriptions"


def group(context: Context) -> Part:
    """Describe the states of tracks. A decoding keeps the words of its fit, with new measures."""
    tracks, decoded = context.target.data, context.groups.get("decoded")
    if decoded is None or not isinstance(tracks, Tracks):
        return Part()
    found = descriptions(tracks, decoded["best_state"].values - 1, decoded.sizes["state"])
    for own, fitted in zip(found, context.summary.get(KEY, []), strict=False):
        own["words"] = fitted["words"]
    return Part(summary={KEY: found})


def descriptions(tracks: Tracks, best: np.ndarray, states: int) -> list[dict[str, Any]]:
    """Each state's `words` and `Measures`, with None for what cannot be measured.

    `best` is each row's state, from 0.
    """
    measures = Measures.of(tracks, best, states)
    found = [
        {
            name: None if np.isnan(x) else float(x)
            for name, x in zip(Measures._fields, own, strict=True)
        }
        for own in zip(*measures, strict=True)
    ]
    if time_unit(tracks) != "min":
        found = [own | {"speed": None} for own in found]
    words = in_words(measures, units.paces(found, float(tracks.scales.interval)))
    return [{"words": text} | own for text, own in zip(words, found, strict=True)]
