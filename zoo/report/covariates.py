"""The report's section on covariates."""

import contextlib
from datetime import tzinfo

from movezoo import plots
from movezoo.models.parts.errors import InputError
from movezoo.report.blocks import Picture, Section, picture
from movezoo.results.view import FitView


def covariates(fit: FitView, zone: tzinfo) -> Section:
    caption = (
        "Each line follows one covariate, with the others held typical and the time of day "
        "averaged, with a 95% band. A switch has the colour of the state that it leaves."
    )
    blocks: list[str | Picture] = [picture(plots.effects(fit, zone), "Effects with bands", caption)]
    caption = (
        "The model's share is where the animals would settle if the covariate stayed at that "
        "value. Hollow dots are the shares decoded near it. The two differ where bouts are long "
        "against the covariate's changes, or where covariates move together."
    )
    with contextlib.suppress(InputError):
        alt = "The share of time in each state against each covariate"
        blocks.append(picture(plots.occupancy(fit, zone), alt, caption))
    text = "Elsewhere in this report, a parameter is its value where every term is at its mean."
    return Section("Covariates", [*blocks, text])
