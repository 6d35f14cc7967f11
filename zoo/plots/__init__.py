"""Pictures of a fit.

Each function takes a `Fit` and returns a Matplotlib `Figure`, or raises `InputError` with the
reason if its picture does not apply to that fit.
"""

from movezoo.plots.checks import residuals
from movezoo.plots.coarse import dynamics
from movezoo.plots.convergence import geweke, paths
from movezoo.plots.dwell import bouts
from movezoo.plots.intervals import parameters
from movezoo.plots.maps import tracks
from movezoo.plots.shares import budget, daily_cycle, timeline
from movezoo.plots.surfaces import emulator, posterior
from movezoo.plots.traces import series

__all__ = [
    "bouts",
    "budget",
    "daily_cycle",
    "dynamics",
    "emulator",
    "geweke",
    "parameters",
    "paths",
    "posterior",
    "residuals",
    "series",
    "timeline",
    "tracks",
]
