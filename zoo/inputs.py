"""Give a model the kind of data that it takes."""

from typing import Any

import numpy as np

from movezoo.catalogue import Model
from movezoo.inference.progress import announce
from movezoo.models.parts.data import Series, Tracks
from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import read_tracks


def data_for(model: Model, source: Any, **reading: Any) -> Any:
    """Read `source` unless it is read already. Plain arrays go to a model that names no kind."""
    if isinstance(source, Tracks | Series):
        if model.reads not in (None, type(source).__name__.lower()):
            raise InputError(f"{model.name} takes {model.reads}. Use read_{model.reads}.")
        return source
    if isinstance(source, dict):
        source = {name: np.asarray(value) for name, value in source.items()}
    elif hasattr(source, "__array__") and not hasattr(source, "columns"):
        source = np.asarray(source)
    else:
        kind = model.reads or ("series" if "columns" in reading else "tracks")
        data = (read_series if kind == "series" else read_tracks)(source, **reading)
        _say_what_was_read(data.record)
        return data
    if model.reads:
        raise InputError(f"{model.name} takes {model.reads}. Give a file or a DataFrame.")
    return source


def _say_what_was_read(record: dict[str, Any]) -> None:
    drops = [f"{count:,} for {why.replace('_', ' ')}" for why, count in record["dropped"].items()]
    announce(
        f"Kept {record['fixes']:,} rows of {record['animals']:,} animal(s) in "
        f"{record['bursts']:,} burst(s)" + (f", and dropped {', '.join(drops)}" if drops else "")
    )
    for note in record["notes"]:
        announce(note)


def time_unit(data: Any) -> str:
    """Minutes, or steps if the data have no times."""
    return getattr(data, "record", {}).get("time_unit", "min")
