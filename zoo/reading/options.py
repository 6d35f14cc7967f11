"""The readers' options, and `Account`, the log of notes, warnings and dropped rows."""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from movezoo.models.parts.errors import InputError

type File = str | os.PathLike[str]
type Source = File | pd.DataFrame | Sequence[File | pd.DataFrame]


class Options(TypedDict, total=False):
    """What both readers take. `movezoo tracks --help` describes each as a flag."""

    id: str | None
    time: str | Sequence[str] | None
    timezone: str | tzinfo | None
    date_format: str | None
    time_unit: str | None
    encoding: str | None
    from_: str | float | date | None
    to: str | float | date | None
    deployments: File | pd.DataFrame | None
    animals: File | pd.DataFrame | None
    weather: File | pd.DataFrame | None
    features: Source | None
    max_gap: float | None
    burst: str | Sequence[str] | None
    exclude: str | Sequence[str] | None


class TrackOptions(Options, total=False):
    x: str | None
    y: str | None
    crs: Any
    max_speed: float | None
    max_hdop: float | None
    group: str | Sequence[str] | None
    keep: str | Sequence[str] | None
    trips: File | pd.DataFrame | None
    raster: File | Sequence[File] | None
    layer: File | Sequence[File] | None


class SeriesOptions(Options, total=False):
    columns: str | Sequence[str] | None


def _is_encoding(name: str) -> bool:
    try:
        return isinstance("".encode(name), bytes)
    except (LookupError, ValueError):
        return False


def unit_named(text: str) -> str | None:
    """The short name of a unit of time, such as "s" for "Seconds"."""
    return _UNITS.get(text.lower()) or _UNITS.get(text.lower().removesuffix("s"))


_UNITS = {
    **{unit: unit for unit in ("ms", "s", "min", "h", "d", "excel")},
    **{"millisecond": "ms", "sec": "s", "second": "s", "minute": "min", "hour": "h", "day": "d"},
}
_FORMS: dict[str, tuple[Callable[[str], Any], str]] = {
    "encoding": (_is_encoding, "the name of an encoding, such as cp1252 or utf-16"),
    "time_unit": (unit_named, "ms, s, min, h, d or excel"),
    "date_format": (
        lambda text: text in ("dmy", "mdy", "ymd") or "%" in text,
        "dmy, mdy, ymd or a pattern such as '%d.%m.%Y %H:%M'",
    ),
}


KEEPS = ("still", "jumps", "copies", "flat-map")


def kept(options: Mapping[str, Any]) -> set[str]:
    """The corrections among `KEEPS` that the option `keep` turns off."""
    given = options.get("keep", [])
    items = given if isinstance(given, list | tuple) else [given]
    names = {name.strip().lower() for item in items for name in str(item).split(",")}
    if unknown := sorted(names - {*KEEPS, "all"}):
        raise InputError(f"--keep takes {', '.join(KEEPS)} or all, not {some(unknown)}.")
    return set(KEEPS) if "all" in names else names


def flag(option: str) -> str:
    """The command-line flag for an option, such as "--max-gap" for "max_gap"."""
    return "--" + option.strip("_").replace("_", "-")


@dataclass
class Account:
    """The reading options, with a log of the input files, notes, warnings and dropped rows."""

    options: dict[str, Any]
    inputs: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)

    def record(self) -> dict[str, Any]:
        """The account as plain JSON values, with repeated notes and warnings removed."""
        return {
            "dropped": dict(self.dropped),
            "inputs": self.inputs,
            "options": {name: _plain(name, value) for name, value in self.options.items()},
            "notes": list(dict.fromkeys(self.notes)),
            "warnings": list(dict.fromkeys(self.warnings)),
        }


def open_account(options: Mapping[str, Any], allowed: type, data: str) -> Account:
    """Validate `options` against the TypedDict `allowed`, and start an `Account`.

    `data` names the kind of data in error messages.
    """
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in allowed.__annotations__:
            known = ", ".join(map(flag, allowed.__annotations__))
            raise InputError(f"{flag(name)} does not apply to {data}. The options are {known}.")
        if name.startswith("max_") and not (isinstance(value, Real) and float(value) > 0):
            raise InputError(f"{flag(name)} must be a number above 0, not {value!r}.")
        if name in _FORMS and not _FORMS[name][0](str(value)):
            raise InputError(f"{flag(name)} {value!r} must be {_FORMS[name][1]}.")
    kept(given)
    return Account(given)


def _plain(name: str, value: Any) -> Any:
    if name in ("deployments", "animals", "weather", "trips"):
        return "a DataFrame" if isinstance(value, pd.DataFrame) else Path(value).name
    if name in ("features", "raster", "layer"):
        given = value if isinstance(value, list | tuple) else [value]
        return ", ".join(_plain("weather", each) for each in given)
    if name == "crs" and value not in ("degrees", "metres"):
        return "see projection"  # a system's zone or origin would tell where the animals are
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return float(value) if isinstance(value, Real) and math.isfinite(value) else str(value)


def some(names: Sequence[Any], most: int = 5) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
