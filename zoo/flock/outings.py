"""Outings: sets of animals tracked together on one clock. Times are whole microseconds."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.flat_map import on_map
from movezoo.reading.options import flag, some
from movezoo.reading.tracks import read_tracks

MINUTE = 60e6
_UNITS = {"ms": 1e3, "s": 1e6, "min": MINUTE, "h": 60 * MINUTE, "d": 1440 * MINUTE}


class Path(NamedTuple):
    """One animal's fixes."""

    id: str
    time: np.ndarray
    place: np.ndarray  # metres, as east + 1j * north
    joined: np.ndarray  # whether each fix ends a valid step, within a burst and not too fast
    on_map: np.ndarray | None = None  # like `place`, but on the projection that all animals share

    @property
    def interval(self) -> float:
        """The median duration of a step in microseconds, or 0 if there is none."""
        steps = np.diff(self.time)[self.joined[1:]]
        return float(np.median(steps)) if steps.size else 0.0


class Outing(NamedTuple):
    """Animals that were tracked on one clock.

    `labels` holds the outing's `group`, if any, and its `burst` if each burst has its own clock.
    """

    labels: dict[str, str]
    paths: list[Path]

    @property
    def group(self) -> str:
        return self.labels.get("group", "")


def as_tracks(source: Any, reading: dict[str, Any]) -> Tracks:
    """Read `source` as tracks, unless it is already a `Tracks`."""
    if not isinstance(source, Tracks):
        return read_tracks(source, **reading)
    if reading:
        given = ", ".join(map(flag, reading))
        raise InputError(f"These tracks are read already. Give {given} to read_tracks.")
    return source


def outings(tracks: Tracks) -> list[Outing]:
    """One outing for each group, or for each of its labelled bursts if those restart the time."""
    table, record = tracks.table, tracks.record
    if record["animals"] < 2:
        raise InputError(
            f"The data hold one animal, {some(table['id'].unique())}, and a group takes two or "
            "more. Give the others' files too, or name the column of animals with --id."
        )
    if record["time_unit"] != "min":
        raise InputError(
            "Rows with no times cannot be matched between animals. Name the times with --time, "
            "or add --time-unit if all animals start together and keep step."
        )
    labels, time = _labels(tracks), _microseconds(tracks)
    place, joined = tracks.xy @ np.array([1, 1j]), ~tracks.clock.opens
    mapped = on_map(tracks) @ np.array([1, 1j])
    if "too_fast" in table:
        joined = joined & ~table["too_fast"].to_numpy()

    found: dict[tuple, list[Path]] = {}
    keys = [*(labels[name] for name in labels), table["id"]]
    for _, own in pd.Series(np.arange(len(table))).groupby(keys, sort=False):
        rows = own.to_numpy()
        *key, name = (column.iloc[rows[0]] for column in keys)
        rows = rows[np.argsort(time[rows], kind="stable")]
        follows = np.r_[False, np.diff(rows) == 1]
        path = Path(name, time[rows], place[rows], joined[rows] & follows, mapped[rows])
        found.setdefault(tuple(key), []).append(path)
    return [Outing(dict(zip(labels, key, strict=True)), paths) for key, paths in found.items()]


def _labels(tracks: Tracks) -> dict[str, pd.Series]:
    table, columns = tracks.table, tracks.record["columns"]
    labels = {"group": table["group"]} if "group" in columns else {}
    if "burst" in columns and unit_of(tracks):
        parts = [table.get(f"{name}_original", table.get(name)) for name in columns["burst"]]
        first, *others = (part.astype("str").fillna("") for part in parts)
        labels["burst"] = first.str.cat(others, sep=" ") if others else first
    return labels


def unit_of(tracks: Tracks) -> str | None:
    """The unit of times that are plain numbers. None if they are dates."""
    time, stepped = tracks.table["time"], tracks.clock.step > 0
    if time.dtype.kind == "M":
        return None
    size = (MINUTE * tracks.clock.step / time.diff())[stepped].median() if stepped.any() else MINUTE
    return min(_UNITS, key=lambda unit: abs(np.log(_UNITS[unit] / size)))


def _microseconds(tracks: Tracks) -> np.ndarray:
    time = tracks.table["time"]
    if unit := unit_of(tracks):
        return (time.to_numpy(float) * _UNITS[unit]).round()
    return time.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64).astype(float)


def as_written(microseconds: np.ndarray, unit: str | None) -> Any:
    """Convert microseconds back to the tracks' own times: numbers in `unit`, or UTC dates."""
    if unit:
        return microseconds / _UNITS[unit]
    return pd.DatetimeIndex(microseconds.astype(np.int64).astype("M8[us]"), tz="UTC")
