"""Report sections on nonparametric fits, the raw signal and agreement with the user's labels."""

from datetime import tzinfo

from movezoo import plots, tables
from movezoo.report.blocks import Cell, Section, Table, picture
from movezoo.report.phrases import counted
from movezoo.results.view import FitView, state_label


def state_count(fit: FitView, zone: tzinfo) -> Section:
    caption = (
        "The bars are the posterior over the number of states. Dots far apart mean that the chains "
        "disagree. The count is of normal clusters, so one behaviour can take several."
    )
    bars = picture(plots.state_count(fit), "The probability of each number of states", caption)
    text = (
        "The draws differ in how many states they use and in what they call them, so each was "
        f"matched to one segmentation, of {counted(fit.summary['states'], 'state')}. Wherever this "
        "page speaks of the most probable sequence, it means that one: it gives each observation "
        "the state that most draws do."
    )
    return Section("How many states", [text, bars])


def signal(fit: FitView, zone: tzinfo) -> Section:
    caption = "Each bar spans the raw samples of one window, in the colour of its state."
    return Section("Raw signal", [picture(plots.signal(fit, zone), "The raw samples", caption)])


def durations(fit: FitView, zone: tzinfo) -> Section:
    caption = (
        "Separate peaks are a state's typical lengths. Each rests only on the bouts that were "
        "seen, so in a short record a peak may be a single bout."
    )
    alt = "The distribution of bout lengths in each state"
    return Section("Durations", [picture(plots.durations(fit), alt, caption)])


def agreement(fit: FitView, zone: tzinfo) -> Section:
    table, record = tables.confusion(fit), fit.summary["agreement"]
    states = range(1, fit.summary["states"] + 1)
    rows: list[list[Cell | str]] = [
        [name, *(Cell(f"{n:,}", mark="matched" * hit) for n, hit in zip(*own, strict=True))]
        for name, group in table.groupby("label", sort=False)
        for own in [(group["count"].tolist(), group["matched"].tolist())]
    ]
    text = (
        f"The fit never saw the {counted(record['labelled'], 'label')} in {record['column']}. With "
        "labels and states matched one to one as well as they can be, the Hamming error is "
        f"{record['hamming_error']:.1%}. A state or a label that is left over counts as wrong."
    )
    head: list[Cell | str] = ["Label", *(Cell(state_label(fit, k), state=k) for k in states)]
    return Section("Agreement with your labels", [text, Table(head, rows)])
