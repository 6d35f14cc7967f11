"""The change of variables that makes a density of steps and angles one of positions.

A step of length r and heading a moves the animal by (r cos a, r sin a), so the density of the next
position is that of (r, a) over r. Sites are known by their values and not by their names, so this
serves any model of the tracks.
"""

import hashlib
import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr

from movezoo.groups.data_groups import fingerprint
from movezoo.models.parts.places.selection import USED
from movezoo.reading.positions.ground import locate
from movezoo.reading.positions.projection import as_read, project
from movezoo.results.view import FitView

GROUP = "jacobian"
_RUN = 8  # fixes
_TOLERANCE = 1e-3  # of the median step


class Jacobian(NamedTuple):
    """What puts a fit's log likelihood on the scale of positions.

    Attributes:
        tracks: a hash of the positions.
        others: the fingerprints of all else that the fit explains, such as streams and labels.
        scored: (fix,) whether the model gives a density to the step that ends there.
        log: (fix,) what to add to each fix's term. It is zero for a model of positions.
        zeros: how many steps of length zero were taken to have a probability mass.
        in_runs: whether `log` is right only in its sum over each of `runs`.
    """

    tracks: str
    others: list[str]
    scored: np.ndarray
    log: np.ndarray
    zeros: int = 0
    in_runs: bool = False


def jacobian(fit: FitView, hide_latitude: bool = False) -> Jacobian | None:
    """None unless the fit explains the positions of tracks, or their steps and any turns."""
    if GROUP in fit.tree:
        return _stored(fit)
    summary = fit.summary
    projection = (summary["data"] or {}).get("projection")
    # A fit over paths has the mean likelihood of several, and keeps the steps of only one.
    over_paths = "paths" in summary and "fitted_to" not in summary
    if over_paths or not (projection and "log_likelihood" in fit.tree):
        return None
    data, observed = fit.tree["constant_data"].dataset, fit.tree["observed_data"].dataset
    if summary["data"]["kind"] != "tracks" or "given" not in data:
        return None
    given, ends = np.ascontiguousarray(data["given"].values), data["step"].values > 0
    moves = _moves(as_read(given, projection, data["id_index"].values))
    sites = {str(k): v.values for k, v in observed.items() if v.shape[:1] == ends.shape}
    length, tolerance = np.hypot(*moves.T), _TOLERANCE * summary["scales"]["distance"]
    tracks = hashlib.sha256(given.tobytes() + json.dumps(projection).encode()).hexdigest()

    def named(expected: np.ndarray, seen: Any = np.asarray, within: Any = tolerance) -> list[str]:
        """The first site that holds these values wherever it holds any, as a list."""
        for name, value in sites.items():
            if value.shape == expected.shape:
                value = seen(value)
                held, near = ~np.isnan(value)[ends], (abs(value - expected) <= within)[ends]
                if held.any() and near[held].all():
                    return [name]
        return []

    def others(own: list[str]) -> list[str]:
        own = own + [USED] * (USED in sites)  # selection is a factor of the steps' density
        every = Counter(summary["fingerprints"]["values"])
        return sorted((every - Counter(fingerprint(sites[name]) for name in own)).elements())

    if position := named(moves, _moves) or named(moves):
        scored = ends & ~np.isnan(sites[position[0]]).any(axis=1)
        return Jacobian(tracks, others(position), scored, np.zeros(len(ends)))
    if not (step := named(length)):
        return None
    heading = np.where(ends & (length > 0), np.arctan2(moves[:, 1], moves[:, 0]), np.nan)
    shorter = np.minimum(length, np.roll(length, 1)).clip(1e-300)
    # Cosines, so that a turn may be measured to either side and over any range of 2 pi.
    angle = named(np.cos(np.diff(heading, prepend=np.nan)), np.cos, tolerance / shorter)

    length, log = sites[step[0]], np.zeros(len(ends))
    moved, still = ends & (length > 0), ends & (length == 0)
    aimless = np.isnan(sites[angle[0]][moved]) if angle else True  # so its heading is uniform
    log[moved] = -np.log(length[moved]) - aimless * np.log(2 * np.pi)
    if still.any():
        area = _cell(given, projection) or length[moved].min(initial=np.inf) ** 2
        # A cell of decimal degrees is 0.62 to 1.24 times a power of ten, by its latitude.
        hidden = hide_latitude and "lon" in data["given_column"].values
        log[still] = -np.log(10) * np.round(np.log10(area)) if hidden else -np.log(area)
    return Jacobian(tracks, others(step + angle), moved | still, log, int(still.sum()))


def _moves(xy: np.ndarray) -> np.ndarray:
    return np.diff(xy, axis=0, prepend=xy[:1])


def _cell(given: np.ndarray, projection: dict[str, Any]) -> float:
    """The square metres in a cell of the coordinates' rounding, or 0 if they show none.

    It is measured again, since a decoding's summary has the rounding of the data that were fitted.
    """
    system = projection.get("metres_per_unit") or pyproj.CRS(projection["crs"])
    x, y = given.T
    return 12 * project(x, y, system, locate(x, y, system)).rounding ** 2


def runs(fit: FitView) -> np.ndarray:
    """(fix,) numbers for short runs of one animal's fixes, the same in all fits of the tracks."""
    animal = fit.tree["constant_data"].dataset["id_index"].values
    opens = (np.arange(len(animal)) % _RUN == 0) | (np.diff(animal, prepend=-1) != 0)
    return np.cumsum(opens) - 1


def to_share(fit: FitView) -> xr.Dataset | None:
    """The group `jacobian`, which takes the place of the positions in a fit without locations.

    Each step's own term would give its length, and with its log density its turn, and so the path.
    Only sums over `runs` are kept.
    """
    if not (found := jacobian(fit, hide_latitude=True)):
        return None
    attributes = {"tracks": found.tracks, "others": json.dumps(found.others), "zeros": found.zeros}
    group = xr.Dataset({"scored": ("observation", found.scored)}, attrs=attributes)
    return (
        group.assign(log=("run", np.bincount(runs(fit), found.log))) if found.log.any() else group
    )


def _stored(fit: FitView) -> Jacobian:
    group, run = fit.tree[GROUP].dataset, runs(fit)
    scored, log, about = group["scored"].values, np.zeros(len(run)), group.attrs
    if in_runs := "log" in group:
        log = scored * (group["log"].values / np.bincount(run, scored).clip(1))[run]
    others = json.loads(about["others"])
    return Jacobian(about["tracks"], others, scored, log, int(about["zeros"]), in_runs)
