"""Location errors that a file states for each fix, as standard deviations `x.sd` and `y.sd`."""

from typing import Any

import numpy as np

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.derived import derive
from movezoo.models.parts.unobserved import holds_fix

_ENOUGH = 20  # fixes, for a factor on their standard deviations to be estimated


def stated_errors(tracks: Tracks) -> tuple[Any, bool]:
    """(row, 3) error covariances or None, and whether the fit had enough to estimate `sd_scale`."""
    made = derive(tracks, "stated_errors", _made, Derived(None, labels=False))
    return made.rows, made.labels


def stated_variances(tracks: Data) -> np.ndarray:
    """(row, 2) variances east and north in square metres, or 0. A missing axis copies the other."""
    given = tracks.table.reindex(columns=["x_sd", "y_sd"]).to_numpy(float)
    return np.nan_to_num(np.where(np.isnan(given), given[:, ::-1], given)) ** 2


def _made(tracks: Data, memory: dict[str, Any] | None) -> Derived:
    if memory == {} or not (memory or "x_sd" in tracks.table or "y_sd" in tracks.table):
        return Derived(None, labels=False)
    east, north = stated_variances(tracks).T
    memory = memory or {"scaled": bool(np.count_nonzero(east[holds_fix(tracks)]) >= _ENOUGH)}
    return Derived(np.c_[east, 0 * east, north], labels=memory["scaled"], memory=memory)
