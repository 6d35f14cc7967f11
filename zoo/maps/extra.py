"""The libraries of the optional extra `maps`, imported when they are first needed."""

import importlib
from typing import Any

from movezoo.models.parts.errors import InputError


def library(module: str, use: str) -> Any:
    """Import `module`, or raise `InputError` that says how to install it for this `use`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{use} needs the optional extra for maps, which pip install 'movezoo[maps]' adds."
        ) from None
