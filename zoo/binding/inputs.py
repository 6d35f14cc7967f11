"""Give a model the kind of data that it takes."""

from typing import Any

import numpy as np

from movezoo.catalogue import Model
from movezoo.flock.series import read_order
from movezoo.messages import say_what_was_read
from movezoo.models.parts.data import Series, Tracks
from movezoo.models.parts.errors import InputError
from movezoo.reading.series import read_series
from movezoo.reading.tracks import tracks_from


def data_for(model: Model, source: Any, **reading: Any) -> Any:
    """The model's data, read from `source` if need be.

    Plain arrays are passed on as they are, but only to a model that declares no kind of data.
    """
    if model.reads == "order":
        order = read_order(source, **reading)
        say_what_was_read(order.record.get("tracks", order.record))
        return order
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
        series = kind == "series"
        data = (
            read_series(source, **reading)
            if series
            else tracks_from(source, reading, model.regular)
        )
        say_what_was_read(data.record)
        return data
    if model.reads:
        raise InputError(f"{model.name} takes {model.reads}. Give a file or a DataFrame.")
    return source


def time_unit(data: Any) -> str:
    """The unit of time: "min", or steps if the data have no times."""
    return getattr(data, "record", {}).get("time_unit", "min")
