"""The cache of programs on disk, which the command and Python share.

It follows JAX's settings for its own compilation cache, but is on by default, and changes none of
them. Entries hold machine code, so the folder must be writable by the user alone.
"""

import contextlib
import hashlib
import os
import pickle
import tempfile
import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from jaxlib.xla_client import get_topology_for_devices
from platformdirs import user_cache_dir

_MOST_BYTES = 500_000_000
_IRRELEVANT = "cache", "traceback", "_log", "num_cpu_devices"  # JAX's settings that change no code


def folder() -> Path | None:
    """Where the entries are kept, or None if the cache is switched off."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    return (
        Path(jax.config.values["jax_compilation_cache_dir"] or user_cache_dir("movezoo"))
        / "programs"
    )


def key(*parts: str | bytes) -> str:
    """A name for whatever the parts describe, on this processor and with these libraries."""
    settings = {k: v for k, v in jax.config.values.items() if not any(x in k for x in _IRRELEVANT)}
    digest = hashlib.sha256(f"{_machine()} {sorted(settings.items())}".encode())
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()


@cache
def _machine() -> str:
    versions = [version(name) for name in ("jax", "jaxlib", "numpyro", "numpy", "scipy")]
    devices = get_topology_for_devices(jax.local_devices()).fingerprint()
    return f"{versions} {devices} {os.environ.get('XLA_FLAGS')}"


@cache
def source() -> str:
    """A hash of all of movezoo's own code."""
    root = Path(__file__).parents[2]
    return key(*(path.read_bytes() for path in sorted(root.rglob("*.py"))))


def load(name: str) -> Any:
    """The entry, or None if it is missing or damaged."""
    if (place := folder()) is None:
        return None
    try:
        entry = pickle.loads(zlib.decompress((place / name).read_bytes()))
    except (OSError, zlib.error, LookupError):
        return None
    with contextlib.suppress(OSError):
        os.utime(place / name)
    return entry


def store(name: str, entry: Any) -> None:
    """Keep an entry, and drop those unused for longest if the cache is full.

    A cache that cannot be written to only costs time, so that is no error.
    """
    if (place := folder()) is None:
        return
    packed = zlib.compress(pickle.dumps(entry), 1)
    with contextlib.suppress(OSError):
        place.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=place, delete=False) as partial:
            partial.write(packed)
        Path(partial.name).replace(place / name)
        room = jax.config.values["jax_compilation_cache_max_size"]
        room = _MOST_BYTES if room < 0 else room
        found = sorted((-x.stat().st_mtime, x.stat().st_size, x.path) for x in os.scandir(place))
        for _, size, path in found:
            if (room := room - size) < 0:
                Path(path).unlink()
