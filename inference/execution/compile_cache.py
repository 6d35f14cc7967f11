"""The command line's JAX compilation cache: its location, its size limit and its repair."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from platformdirs import user_cache_dir

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)'"


def settings() -> dict[str, object]:
    """Defaults for JAX's environment variables."""
    return {
        _FOLDER: user_cache_dir("movezoo"),
        "JAX_COMPILATION_CACHE_MAX_SIZE": 500_000_000,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }


@contextlib.contextmanager
def repairing() -> Iterator[None]:
    """Silently replace damaged cache entries, such as a killed process leaves behind.

    JAX warns of one and compiles again, but never writes over a file. Deleting the file when the
    warning comes lets it store the new code.
    """
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *where: Any, **more: Any) -> None:
        if found := re.match(_UNREADABLE, str(message)):
            _delete_entries(found[1])
        else:
            show(message, *where, **more)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = repair_or_show  # type: ignore[assignment]
        yield


def _delete_entries(program: str) -> None:
    """The warning does not say which of a program's entries is damaged, so all are made again."""
    for entry in Path(os.environ[_FOLDER]).glob(f"{program}-*-cache"):
        with contextlib.suppress(OSError):
            entry.unlink()
