"""Behavioural states from animal tracks.

The names in `__all__` are the public interface. Each loads on first use, so that the command's
help does not wait for JAX.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "read_tracks": "reading.tracks",
    "read_series": "reading.series",
    "fit": "fitting.run",
    "decode": "fitting.decoding",
    "predict": "paths.prediction",
    "regular_paths": "paths.regular",
    "trips": "places.journeys",
    "stopovers": "places.journeys",
    "occurrence": "places.occurrences",
    "compare": "results.comparison",
    "geweke": "inference.posterior.diagnostics",
    "order": "flock.order_parameter",
    "leaders": "flock.leadership",
    "features": "accelerometer.extraction",
    "drift_diffusion": "dynamics",
    "priors": "fitting.run",
    "simulate": "simulation",
    "demo": "demonstration",
    "list_models": "listing",
    "load": "results.fit",
    "Fit": "results.fit",
    "Kernel": "inference.kernels.kernel",
    "marginalise": "fitting.outside",
    "log_density": "fitting.outside",
    "LogDensity": "inference.density",
    "Backend": "inference.backend",
    "get_model": "catalogue",
    "InputError": "models.parts.errors",
    # What models are built from
    "Tracks": "models.parts.data",
    "Series": "models.parts.data",
    "Clock": "models.parts.clock",
    "SemiMarkovChain": "models.parts.chains.semi_markov",
    "ContinuousMarkovChain": "models.parts.chains.markov",
    "MarkovChain": "models.parts.chains.markov",
    "Switching": "models.parts.emissions.switching",
    "lags": "models.parts.past.lags",
    "histories": "models.parts.past.lags",
    "covariate": "models.parts.handlers.table_columns",
    "levels": "models.parts.handlers.table_columns",
    "IntegratedOU": "models.parts.emissions.integrated_ou",
    "LinearGaussian": "models.parts.past.state_space",
    "Destinations": "models.parts.chains.destinations",
    "Simulator": "models.parts.simulators.simulator",
    "Stationary": "models.parts.simulators.stationary",
    "about": "models.parts.declare",
    "bouts": "models.parts.chains.bouts",
    "movement": "models.parts.emissions.movement",
    "steps_and_angles": "models.parts.emissions.steps",
    "step_lengths": "models.parts.emissions.step_lengths",
    "turning_angles": "models.parts.emissions.turns",
}
__all__ = [*_HOMES, "plots", "tables"]


def __getattr__(name: str) -> Any:
    if name in ("plots", "tables"):
        return import_module(f"movezoo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'movezoo' has no attribute {name!r}")
    return getattr(import_module(f"movezoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
