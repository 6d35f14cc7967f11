"""A map as the user gives it: FILE, or NAME=FILE, and the names of the columns that it makes."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

from movezoo.models.parts.errors import InputError


class MapFile(NamedTuple):
    """A file on this machine, and any names that the user gave to what it holds."""

    path: Path
    names: list[str]

    @classmethod
    def of(cls, given: Any, flag: str) -> Self:
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{flag} takes the name of a file, not a {type(given).__name__}.")
        text = os.fsdecode(given)
        names, named, rest = text.partition("=")
        if not named or Path(text).exists():
            names, rest = "", text
        # GDAL would also open addresses, so only what exists here is passed to it.
        if not (rest and (path := Path(rest).expanduser()).exists()):
            raise InputError(f"{flag} names {rest!r}, which does not exist.")
        listed = [name.strip() for name in names.split(",")] if names else []
        if "" in listed:
            raise InputError(f"{flag} {text} has an empty name. Write NAME,NAME=FILE.")
        return cls(path.absolute(), listed)

    @property
    def stem(self) -> str:
        return as_name(self.path.stem) or "map"


def as_name(text: str) -> str:
    """A label from a map as a name that a formula can use, such as tree_cover for "Tree cover"."""
    return re.sub(r"\W+", "_", text).strip("_").lower()[:60]


def listed(given: Any) -> list[Any]:
    """One map, several or None, as a list."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
