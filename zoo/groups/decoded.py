"""Decode the hidden states, and build the groups that follow from them."""

import numpy as np

from movezoo.binding import knowledge
from movezoo.cautions import of_states
from movezoo.groups import data_groups, movement_arrays, stream_histograms
from movezoo.groups.context import Context, Part
from movezoo.groups.densities import densities
from movezoo.inference.decoding import describe_states
from movezoo.inference.progress import announce
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.unobserved import holds_fix


def group(context: Context) -> Part:
    """The group `decoded` and those that depend on it, with warnings about the states."""
    target, point, summary = context.target, context.point, context.summary
    if not (hidden := target.structure.hidden):
        return Part()
    announce("Decoding the states")
    states = context.states or describe_states(
        target, point, summary["seed"], context.parameter_draws
    )
    decoded = data_groups.decoded(states, target.data, hidden.continuous())
    widened = bool(summary.get("fitted_to", summary).get("cluster"))
    if widened and isinstance(target.data, Tracks):
        decoded["speed_rank"] = "state", _speed_ranks(target.data, states.probabilities)
    by_mode = (
        states.probabilities if states.modes is None else states.modes.reshape(target.rows, -1)
    )
    groups = {
        "decoded": decoded,
        "streams": stream_histograms.histograms(target, point, states.probabilities),
        "movement": movement_arrays.movement(target, point, states.best),
        "movement_draws": movement_arrays.at_parameter_draws(context.parameter_draws, states.best),
        "densities": densities(target, point, context.groups["observed_data"], by_mode),
    }
    cautions = of_states.about_states(target, point, decoded, "state_counts" in summary, widened)
    cautions += knowledge.cautions(target, point, summary, decoded)
    if not summary["cluster"] and "fitted_to" not in summary:
        cautions += of_states.about_flock(target.data, decoded)
    notes = (
        of_states.notes_on_switches(decoded, target.data.clock) if "speed_rank" in decoded else []
    )
    return Part(groups, knowledge.label_count(target), cautions, notes)


def _speed_ranks(tracks: Tracks, probabilities: np.ndarray) -> np.ndarray:
    """(state,) ranks from 0 by mean speed between fixes. Labels may number states otherwise."""
    fixes = np.flatnonzero(holds_fix(tracks))
    within = np.diff(np.cumsum(tracks.clock.opens)[fixes]) == 0
    metres = np.linalg.norm(np.diff(tracks.xy[fixes], axis=0), axis=1)[within]
    time = np.diff(np.cumsum(tracks.clock.step[:, None] * probabilities, axis=0)[fixes], axis=0)[
        within
    ]
    speeds = metres @ (time / time.sum(axis=1, keepdims=True)) / time.sum(axis=0).clip(1e-300)
    return speeds.argsort().argsort()
