"""The interface of conjugate priors, which a state sequence updates in closed form.

Conjugacy cannot be detected from a trace, so a prior declares it by subclassing `Conjugate`.
`evidence` runs in compiled code. `summary` and `posterior` run in NumPy, whose gamma draws are far
quicker and need no compiling.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpyro.distributions import Distribution

LEAST = 1e-100
"""A floor for drawn probabilities, which would underflow under a sparse Dirichlet."""


class Tally(NamedTuple):
    """The counts and observations of one state sequence, which update the conjugate priors."""

    states: np.ndarray  # (n,) the state of each scored row
    values: np.ndarray  # (n, column)
    firsts: np.ndarray  # (state,) bursts that open in each state
    switches: np.ndarray  # (state, state) transition counts, with stays if the chain is Markov
    lengths: np.ndarray  # (state, length) bouts of 1, 2... rows, the last being "or more"
    overruns: np.ndarray  # (2,) how often a bout of at least that last length ended, and went on


class Conjugate(Distribution):
    """A conjugate prior. Its site is drawn exactly, and is not in the flat parameter vector."""

    def neutral(self) -> np.ndarray:
        """Any valid value that does not depend on the prior's parameters."""
        raise NotImplementedError

    def summary(self, tally: Tally, value: np.ndarray, rng: np.random.Generator) -> Any:
        """Sufficient statistics, with any auxiliary variables drawn given the site's `value`."""
        raise NotImplementedError

    def evidence(self, summary: Any) -> Array:
        """The summary's log probability with the site integrated out, up to a constant."""
        raise NotImplementedError

    def posterior(self, summary: Any, rng: np.random.Generator | None) -> np.ndarray:
        """A draw from the posterior given the summary or, with no `rng`, the posterior mean."""
        raise NotImplementedError

    def cut(self, value: np.ndarray, states: int) -> np.ndarray:
        """Restrict a value of the site to its first `states` states."""
        raise NotImplementedError


def log_gamma(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logs of gamma draws, which stay finite however small the shape."""
    return np.log(rng.gamma(shape + 1)) - rng.exponential(size=np.shape(shape)) / shape.clip(1e-300)


def dirichlet(counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """A Dirichlet draw along the last axis or, with no `rng`, the mean. A count of 0 gives 0."""
    shares = counts
    if rng is not None:
        logs = np.where(counts > 0, log_gamma(counts, rng), -np.inf)
        shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True) + LEAST * (counts > 0)


def pick(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw indices into the last axis, with probabilities proportional to the weights."""
    below = np.cumsum(weights, axis=-1)
    return (below[..., :-1] <= below[..., -1:] * rng.random((*below.shape[:-1], 1))).sum(axis=-1)
