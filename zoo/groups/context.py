"""The inputs (`Context`) and the output (`Part`) of each step that builds a fit's DataTree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from movezoo.inference.decoding import ParameterDraws, States
from movezoo.inference.estimate import Estimate
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.results.parameters import Parameters


class Draws(NamedTuple):
    """A backend's estimate, and what the user asked to be kept of it."""

    estimate: Estimate
    stored: np.ndarray  # (chain, draw, free) the draws in `posterior`
    scored: bool  # whether each of them gets its pointwise log likelihood
    predictive: int  # how many predictive data sets to draw


@dataclass
class Context:
    """A fit or a decoding that is being finished.

    Attributes:
        target: the bound model. Its states are decoded at `point`.
        summary: what is known so far. Each group's entries are added in turn.
        groups: the groups built so far.
        cautions: the warnings from estimation.
        draws: None if the parameters are all fixed, as they are in `decode`.
        simulate_at: (draw, free) points for the predictive check, if there is to be one.
        states: the decoded states, if they are known already.
        parameter_draws: otherwise, the draws of the parameters at which to decode them.
        clusters: (row,) the user's own clusters.
        labels: (observation,) labels against which to score the states.
    """

    target: Target
    point: np.ndarray
    parameters: Parameters
    summary: dict[str, Any]
    groups: dict[str, xr.Dataset]
    cautions: list[Caution]
    draws: Draws | None = None
    simulate_at: np.ndarray | None = None
    states: States | None = None
    parameter_draws: ParameterDraws = field(default_factory=ParameterDraws)
    clusters: np.ndarray | None = None
    labels: pd.Series | None = None


class Part(NamedTuple):
    """What one step adds to the result. Empty groups are not stored."""

    groups: Mapping[str, xr.Dataset] = {}
    summary: Mapping[str, Any] = {}
    cautions: Sequence[Caution] = ()
    notes: Sequence[str] = ()


type Group = Callable[[Context], Part]
"""One step in building the DataTree. It returns an empty `Part` where it does not apply."""
