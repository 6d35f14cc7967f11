"""Serialisation of nested values to a NumPy archive: exact, with checksums and without pickle.

A value is made of None, numbers, text, arrays, JAX's keys, NumPy's generators, lists, tuples,
dicts, and the dataclasses and named tuples of `_PACKAGES`. An archive can name no other class, and
imports nothing. JAX's arrays come back as NumPy's, and an object held twice comes back as two.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import IO, Any

import jax
import numpy as np

_PACKAGES = "movezoo.", "numpyro.infer.", "optax."


def pack(file: IO[bytes], **values: Any) -> None:
    """Write the named values to `file` as one archive."""
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        text = json.dumps(_encoded(value, arrays))
        arrays[name] = np.frombuffer(text.encode(), np.uint8)
    np.savez(file, allow_pickle=False, **arrays)


def unpack(file: IO[bytes], name: str) -> Any:
    """Read the value of this name. A damaged archive raises whatever zipfile or NumPy does."""
    with np.load(file, allow_pickle=False) as arrays:
        if arrays.zip.testzip() is not None:
            raise ValueError("A checksum is wrong.")
        return _decoded(json.loads(arrays[name].tobytes()), arrays)


def _is_record(kind: Any) -> bool:
    ours = isinstance(kind, type) and kind.__module__.startswith(_PACKAGES)
    return ours and (is_dataclass(kind) or hasattr(kind, "_fields"))


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    """Encode for JSON, where a list is a tag and its contents. Large arrays go in `arrays`."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return ["key", _encoded(jax.random.key_data(value), arrays)]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if value.ndim < 2 and value.size < 256:
            return ["numbers", value.dtype.name, value.tolist()]
        arrays[name := str(len(arrays))] = np.asarray(value)
        return ["array", name]
    if isinstance(value, bool | int | float | str | None):
        return value
    tag, parts = type(value).__name__, value
    if isinstance(value, np.random.Generator):
        bits: Any = value.bit_generator
        parts = bits.seed_seq.state, bits.state
    elif _is_record(type(value)):
        tag = _name(type(value))
        parts = [getattr(value, f.name) for f in fields(value)] if is_dataclass(value) else value
    elif type(value) is dict:
        parts = [each for pair in value.items() for each in pair]
    elif type(value) not in (list, tuple):
        raise TypeError(f"{_name(type(value))} cannot be serialised.")
    return [tag, *(_encoded(part, arrays) for part in parts)]


def _decoded(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(value, list):
        return value
    tag, *parts = value
    if tag == "numbers":
        return np.array(parts[1], parts[0])[()]
    if tag == "array":
        return arrays[parts[0]]
    parts = [_decoded(part, arrays) for part in parts]
    match tag:
        case "key":
            return jax.random.wrap_key_data(parts[0])
        case "Generator":
            rng = np.random.default_rng(np.random.SeedSequence(**parts[0]))
            rng.bit_generator.state = parts[1]
            return rng
        case "dict":
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case "list" | "tuple":
            return parts if tag == "list" else tuple(parts)
    module, _, name = tag.rpartition(".")
    if not _is_record(kind := vars(sys.modules[module])[name]):
        raise ValueError(f"An archive may not name {tag}.")
    return kind(*parts)
