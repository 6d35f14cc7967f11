"""The report's section on posterior predictive checks."""

import contextlib
from datetime import tzinfo

from movezoo import plots
from movezoo.groups.replicates import GROUP
from movezoo.models.parts.errors import InputError
from movezoo.report.blocks import Picture, Section, picture
from movezoo.results.view import FitView


def checks(fit: FitView, zone: tzinfo) -> Section:
    caption = (
        "If the model suits the data, about 19 dots in 20 lie within the band. A run of hollow "
        "dots shows what it misses: judge by how far off they are, since many data reveal even a "
        "small fault. The end bins take all that lies beyond them."
    )
    alt = "Histograms of the observations against the range of simulated ones"
    blocks: list[str | Picture] = [picture(plots.simulated_data(fit), alt, caption)]
    with contextlib.suppress(InputError):
        caption = (
            "The dots count whole bouts in sequences sampled given the data, and the same gaps cut "
            "the simulated bouts. Where the states are in doubt, sampled sequences lean on the "
            "model, so this check is lenient. Hollow dots suggest another dwell distribution."
        )
        alt = "Histograms of each state's bout lengths against the range of simulated ones"
        blocks.append(picture(plots.simulated_bouts(fit), alt, caption))
    found, total = fit.tree[GROUP], fit.summary["observations"]
    rows = found.attrs["rows"]
    which = "the" if rows == total else f"{rows:,} of the {total:,}"
    at_estimate = fit.summary["method"] == "mle" or "state_counts" in fit.summary
    values = "its estimates" if at_estimate else "draws of its parameters"
    text = (
        f"The fitted model was simulated {found.sizes['replicate']} times, with {values}, at the "
        f"times of {which} observations"
    )
    text += "." if rows == total else ", taken in evenly spaced stretches."
    return Section("Does the model make data like these?", [text, *blocks])
