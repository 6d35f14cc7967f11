"""Figures of a fit.

Each function takes a `Fit` and returns a Matplotlib `Figure` that also has a `table` and a `save`
method, or raises `InputError` with the reason if its picture does not apply to that fit.

To add one, list it in `__all__`, which is all that `movezoo figure` needs, and:
- Start with `figure, grid = panels(...)`, and end with `return figure.of(table)`, a `Chart`. The
  table is a DataFrame of what is drawn: a row for each point, bin or estimate, in the user's units,
  with columns such as `id`, `state`, `lower` and `upper`. With `state`, use `with_state_names`.
- Draw no bitmap (`imshow`, `rasterized`), so that its files are vectors throughout.
- Give every option a default. `--timezone`, `--by` and `--animals` give the options of those names,
  `--at` gives `at` as a dict of texts, and `--set` gives the others: as text if the default is
  None, and else in the default's type.
- Make the docstring's first line say what it shows, since the command lists that.
- If no fit in `EXAMPLES` in tests/zoo/results/test_figures.py has your picture, add one that does.
"""

from movezoo.plots.checks.convergence import geweke, paths
from movezoo.plots.checks.drift_diffusion import dynamics
from movezoo.plots.checks.predictive import simulated_bouts, simulated_data
from movezoo.plots.checks.residuals import residuals
from movezoo.plots.checks.steps import steps
from movezoo.plots.checks.streams import streams
from movezoo.plots.checks.surfaces import emulator, posterior
from movezoo.plots.maps.ranges import home_ranges
from movezoo.plots.states.covariates import effects, occupancy
from movezoo.plots.states.dwell import bouts
from movezoo.plots.states.intervals import parameters
from movezoo.plots.states.maps import tracks
from movezoo.plots.states.nonparametric import durations, state_count
from movezoo.plots.states.order import order_parameter, order_quantiles
from movezoo.plots.states.predicted_path import predicted
from movezoo.plots.states.random_effects import individuals
from movezoo.plots.states.shares import budget, daily_cycle, timeline
from movezoo.plots.states.traces import series, signal

__all__ = [
    "bouts",
    "budget",
    "daily_cycle",
    "durations",
    "dynamics",
    "effects",
    "emulator",
    "geweke",
    "home_ranges",
    "individuals",
    "occupancy",
    "order_parameter",
    "order_quantiles",
    "parameters",
    "paths",
    "posterior",
    "predicted",
    "residuals",
    "series",
    "signal",
    "simulated_bouts",
    "simulated_data",
    "state_count",
    "steps",
    "streams",
    "timeline",
    "tracks",
]
