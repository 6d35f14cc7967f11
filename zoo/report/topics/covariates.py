"""The report's sections on the effects of covariates and of individuals."""

import contextlib
from datetime import tzinfo

from movezoo import plots
from movezoo.models.parts.errors import InputError
from movezoo.plots.states.random_effects import by_quantity, individuals
from movezoo.report.blocks import Picture, Section, listed, picture
from movezoo.results.individuals import pooling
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


def differences(fit: FitView, zone: tzinfo) -> Section:
    """The section on individual differences (random effects) in a pooled fit."""
    quantities, by = by_quantity(fit), pooling(fit.summary)["by"]
    one = "animal" if by == "id" else f"value of {by}"
    text = (
        f"Each {one} has its own value of {listed(pooling(fit.summary)['parameters'], 12)}, drawn "
        "from a population. The parameter of the same name is the population's median, and its "
        "spread is the standard deviation about that, on the log scale if the parameter is "
        "positive: 0.3 is then about 30%. Where a spread's interval begins at 0, the data do not "
        "show a difference. Every individual estimate is in parameters.csv."
    )
    caption = (
        f"A dot is the estimate for one {one}, and its line the 95% interval. The upright line and "
        "its band are the population's. Estimates are drawn towards it, the more so the less their "
        "own data say, so do not analyse them as independent measurements."
    )
    if "fitted_to" in fit.summary:
        caption += " Those that the earlier fit did not know were estimated from these data."
    alt = f"Individual estimates of {listed([name for name, _, _ in quantities])}"
    return Section("Individual differences", [text, picture(individuals(fit), alt, caption)])
