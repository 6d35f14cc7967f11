"""What every backend returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from movezoo.inference.emulator import Emulation
from movezoo.inference.target import Target

CHAINS, DRAWS = 4, 1000
"""The draws from an approximation."""


@dataclass(frozen=True)
class Estimate:
    """A backend's answer, on the target's flat vector.

    Attributes:
        target: with the cut-offs that the backend settled on.
        point: (free,) where the states are decoded.
        draws: (chain, draw, free).
        from_data: (free, free) the curvature of the log likelihood at `point`.
        from_prior: (free, free) the prior's precision.
        notes: what was done by default, one line each. A warning is for what the user must decide.
        record: plain JSON values on how the run went.
        sampled: whether the draws are Markov chains, which diagnostics then judge.
        stats: (chain, draw) statistics of a sampler, by ArviZ's names, or a Gaussian's `log_q`.
        sequences: (chain, kept, row) states from evenly spaced draws, in the chains' order.
        path: an optimiser's (iteration, free) points and its (iteration,) objective.
        emulation: what stood in for the likelihood, if anything did.
        frame: for a pooled model, coordinates that suit a sampler. See `pooled.straightened`.
        values: for a model with conjugate sites, (chain, draw, ...) draws of all its other sites.
        terms: with those, (chain, draw, row) one-step log densities or, if too many, their sums.
    """

    target: Target
    point: np.ndarray
    draws: np.ndarray
    from_data: np.ndarray
    from_prior: np.ndarray
    converged: bool
    warnings: list[str] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)
    sampled: bool = False
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    sequences: np.ndarray | None = None
    path: tuple[np.ndarray, np.ndarray] | None = None
    emulation: Emulation | None = None
    frame: Any = None
    values: dict[str, np.ndarray] = field(default_factory=dict)
    terms: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def spread(self) -> np.ndarray:
        """(free, free) the covariance of the draws, which stays invertible if a chain is stuck."""
        offsets = np.concatenate(self.draws) - self.draws.mean(axis=(0, 1))
        return offsets.T @ offsets / len(offsets) + 1e-14 * np.eye(len(self.point))
