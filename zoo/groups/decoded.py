"""Decode the hidden states, and build the groups that follow from them."""

from movezoo.binding import knowledge
from movezoo.cautions import of_states
from movezoo.groups import data_groups, movement_arrays, stream_histograms
from movezoo.groups.context import Context, Part
from movezoo.groups.densities import densities
from movezoo.inference.decoding import describe_states
from movezoo.inference.progress import announce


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
    groups = {
        "decoded": decoded,
        "streams": stream_histograms.histograms(target, point, states.probabilities),
        "movement": movement_arrays.movement(target, point, states.best),
        "movement_draws": movement_arrays.at_parameter_draws(context.parameter_draws, states.best),
        "densities": densities(
            target, point, context.groups["observed_data"], states.probabilities
        ),
    }
    widened = bool(summary.get("fitted_to", summary).get("cluster"))
    cautions = of_states.about_states(target, point, decoded, "state_counts" in summary, widened)
    cautions += knowledge.cautions(target, point, summary, decoded)
    if not summary["cluster"] and "fitted_to" not in summary:
        cautions += of_states.about_flock(target.data, decoded)
    notes = of_states.notes_on_switches(decoded, target.data.clock) if groups["densities"] else []
    return Part(groups, knowledge.label_count(target), cautions, notes)
