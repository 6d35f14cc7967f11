"""Missed fixes: rows that hold no fix, and each state's probability that an attempt succeeds."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Beta, BinomialProbs

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.switching import Switching

UNOBSERVED = "unobserved"
"""The name of the derived arrays. Their `labels` say whether failures depend on the state."""
SITE = "fix_obtained"


class Rows(NamedTuple):
    """Which rows hold a fix, and how many attempts at one each row represents."""

    observed: Any  # (row,) whether the row holds a fix
    attempts: Any  # (row,) 1 at a fix, and elsewhere the number of failed attempts


def observed_rows(data: Any) -> Any:
    """(row,) whether each row holds a fix, or None if no rows were added."""
    made = getattr(data, "derived", {}).get(UNOBSERVED)
    return made.rows.observed if made else None


def holds_fix(data: Any) -> np.ndarray:
    """(row,) as `observed_rows`, and all true if no rows were added."""
    observed = observed_rows(data)
    return np.ones(len(data.clock.step), bool) if observed is None else observed


def fix_of_rows(tracks: Tracks) -> np.ndarray:
    """(row,) the index of the fix at or after each row, or of the last if its burst has no more."""
    observed, burst = holds_fix(tracks), np.cumsum(tracks.clock.opens)
    fix = np.cumsum(observed) - observed
    return fix - (np.r_[burst[observed], -1][fix] != burst)


def within_fixes(observed: np.ndarray, burst: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row lies from its burst's first fix to its last, and whether its step does."""
    seen = np.cumsum(observed)
    bursts = np.r_[-1, burst[observed], -1]  # of the fixes
    rows = (bursts[seen] == burst) & (bursts[seen - observed + 1] == burst)
    return rows, rows & (bursts[seen - observed] == burst)


def missed_fixes(tracks: Tracks, states: int, z: Any) -> None:
    """Sample each state's `fix_chance` and score the attempts, if failures depend on the state."""
    made = tracks.derived.get(UNOBSERVED)
    if not (made and made.labels):
        return
    with numpyro.plate("state", states), about(example=(0.5, 0.9)):
        chance = numpyro.sample("fix_chance", Beta(1.0, 1.0))
    observed, attempts = made.rows
    successes = BinomialProbs(chance, jnp.maximum(attempts, 1)[:, None])
    outcome = jnp.where(attempts > 0, observed, jnp.nan)
    numpyro.sample(SITE, Switching(z, successes, tracks.clock), obs=outcome)
