"""Convert settings, which the command line gives as text, to the types that a model takes."""

import inspect
from typing import Any

import numpy as np

from movezoo.models.parts.errors import InputError

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def typed_option(name: str, default: Any, value: Any) -> Any:
    """Convert an option's value, which may be command-line text, to the type of its default."""
    if value is inspect.Parameter.empty:
        raise InputError(f"The option {name} has no default. Give it with --set {name}=VALUE.")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    try:
        if isinstance(default, bool):
            return _TRUTH[str(value).strip().lower()]
        if isinstance(default, int) and float(value).is_integer():
            return int(float(value))
        if isinstance(default, int | float):
            return float(value)
    except (KeyError, TypeError, ValueError):
        kind = "true or false" if isinstance(default, bool) else "a number"
        raise InputError(f"{name} must be {kind}, not {value!r}.") from None
    if isinstance(value, list | tuple):
        return tuple(typed_option(name, None, item) for item in value)
    if isinstance(value, str) and not isinstance(default, str):
        try:
            numbers = [
                int(x) if x.is_integer() else x for x in finite_numbers(name, value).tolist()
            ]
            return tuple(numbers) if "," in value else numbers[0]
        except InputError:
            return _TRUTH.get(value.lower(), value)
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"The option {name} must be a number, text or a list of them, so that it can be stored "
            "with the fit. Define anything else inside the model."
        )
    return value


def finite_numbers(name: str, value: Any) -> np.ndarray:
    try:
        items = [x.strip("[]() ") for x in value.split(",")] if isinstance(value, str) else value
        numbers = np.asarray(items, dtype=float)
        if numbers.size and np.isfinite(numbers).all():
            return numbers
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} takes a number, or one for each state as in 5,20, not {value!r}.")
