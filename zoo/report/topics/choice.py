"""The section on what `auto` tried, and why the winner won."""

from datetime import tzinfo
from typing import Any

from movezoo.models.parts.errors import InputError
from movezoo.plots.common.bout_lengths import duration
from movezoo.plots.common.observations import time_unit
from movezoo.report.blocks import Cell, Section, Table
from movezoo.report.phrases import counted
from movezoo.results.view import FitView

_CAPTION = (
    "The score is the log likelihood less a price for each parameter, measured from the first row. "
    "It nearly always rises with more states, so it can only rule a candidate out. Certainty is "
    "the mean probability of the least certain state, where that is the most probable."
)


def choice(fit: FitView, zone: tzinfo) -> Section:
    summary = fit.summary
    if "auto" not in summary or "fitted_to" in summary:
        raise InputError("This fit's model was named, and not chosen by auto.")
    record, unit = summary["auto"], time_unit(fit)
    rows = [_row(each, record["tried"][0]["score"], unit) for each in record["tried"]]
    table = Table(["Candidate", "Score", "Mean bout", "Certainty", "Verdict"], rows, _CAPTION)
    command = f"movezoo fit {summary['model']} {record['arguments']}".strip()
    repeat = f"With your files and your own flags, this repeats the fit: {command}"
    return Section("How the model was chosen", [record["reasons"], table, repeat])


def _row(trial: dict[str, Any], base: float, unit: str) -> list[Cell | str]:
    settings = trial["settings"]
    details = [f"{settings['modes']} modes in each"] if "modes" in settings else []
    if "error_radius" in settings:
        details.append(f"steps under {settings['error_radius']:g} m taken as error")
    several, against = int(settings["states"]) > 1, trial["objection"] or "no objection"
    return [
        Cell(counted(int(settings["states"]), "state"), ", ".join(details)),
        f"{trial['score'] - base:,.0f}",
        duration(trial["mean_bout"], unit) if several else "",
        f"{trial['certainty']:.2f}" if several else "",
        Cell(against[0].upper() + against[1:], mark="chosen" * trial["chosen"]),
    ]
