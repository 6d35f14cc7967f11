"""Atomic writing of result folders and files, which never replaces the user's own files.

A folder's summary.json lists a hash of each file that movezoo wrote. When a result is replaced,
summary.json is moved out first and moved in last, so a folder that has it is complete. During those
few renames the earlier files are kept in a hidden folder, and they are restored if the replacement
does not finish. A file lock keeps other runs from writing at the same time.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from movezoo.models.parts.errors import InputError

SUMMARY, _INCOMING, _EARLIER = "summary.json", ".movezoo-incoming", ".movezoo-earlier"
_WRITTEN, _LOCK = ".movezoo-written", ".movezoo-lock"
_PATIENCE = 60.0  # seconds to wait for another run to release the lock


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Any earlier result is unchanged."
        ) from error


@contextlib.contextmanager
def locked(folder: Path, patience: float | None = None) -> Iterator[None]:
    """Lock the folder against other processes and threads, waiting up to `patience` seconds.

    The operating system releases the lock if the process is killed.
    """
    with _writing(folder):
        if home := unwritable(folder):
            raise InputError(f"{home} is not a folder that can be written. Change --out.")
        # The lock file goes beside the folder, since the folder must not exist until it is
        # complete.
        real = Path(os.path.realpath(folder))
        beside = real.name and not unwritable(real.parent)
        path = real.with_name(f".{real.name}{_LOCK}") if beside else real / _LOCK
        absent = [parent for parent in path.parents if not parent.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path, is_singleton=True)
        try:
            lock.acquire(_PATIENCE if patience is None else patience)
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it to end, or change --out."
            ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with contextlib.suppress(OSError):  # rmdir fails on a parent that is no longer empty
                path.unlink()  # before the release, so that a waiting run locks a new file
                for parent in absent:
                    parent.rmdir()
        lock.release()


def _listed(folder: Path) -> dict[str, str] | None:
    """The file hashes in the folder's summary.json, or None if it is absent or was edited."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return summary["files"] if summary["files"].pop(SUMMARY) == _summary_hash(summary) else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _summary_hash(summary: dict[str, Any]) -> str:
    """The hash of the summary itself, computed before that hash is added to it."""
    return hashlib.sha256(json.dumps(summary).encode()).hexdigest()


def changed(path: Path) -> bool:
    """Whether the file differs from what its folder's summary lists."""
    listed = (_listed(path.parent) or {}).get(path.name)
    with path.open("rb") as file:
        return listed not in (None, hashlib.file_digest(file, "sha256").hexdigest())


def whole(folder: Path) -> Path:
    """The folder that holds the last complete fit.nc.

    That is the hidden backup folder if a run was killed while replacing the result.
    """
    interrupted = (folder / _EARLIER / "fit.nc").exists() and not (folder / SUMMARY).exists()
    return folder / _EARLIER if interrupted else folder


def unwritable(folder: Path) -> Path | None:
    """None if `folder` can be written or created, and otherwise the path that prevents it.

    That path is the folder itself or its nearest existing ancestor.
    """
    nearest = next(p for p in [folder, *folder.absolute().parents] if os.path.lexists(p))
    return None if nearest.is_dir() and os.access(nearest, os.W_OK) else nearest


def check(folder: Path, names: Iterable[str]) -> None:
    """Raise `InputError` unless the files `names` may be written into `folder`.

    The first name identifies the kind of result. A folder that holds another kind is refused.
    """
    with locked(folder), _writing(folder):
        _recover(folder)
        listed, names = _listed(folder), list(names)
        if listed and names[0] not in listed:
            raise InputError(
                f"{folder} holds another kind of result, which would lose its report. Change --out."
            )
        for path in (folder / name for name in (SUMMARY, *names)):
            if not os.path.lexists(path) or (listed is not None and path.name == SUMMARY):
                continue
            if path.name not in (listed or {}) or not path.is_file() or changed(path):
                raise InputError(
                    f"{path} was not written by movezoo, or has changed since, so it will not be "
                    "replaced. Move it, or choose another --out."
                )


def write(folder: Path, files: Mapping[str, bytes], summary: dict[str, Any]) -> None:
    """Write `files`, a map from name to bytes, and summary.json into the folder atomically.

    Other files from an earlier result stay listed in the summary.
    """
    with locked(folder):
        check(folder, files)
        _write(folder, files, summary)


def _write(folder: Path, files: Mapping[str, bytes], summary: dict[str, Any]) -> None:
    earlier, exists = _listed(folder) or {}, folder.is_dir()
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    summary = summary | {"files": earlier | hashes}
    summary["files"][SUMMARY] = _summary_hash(summary)
    text = json.dumps(summary, indent=2, allow_nan=False)
    files = {**files, SUMMARY: text.encode() + b"\n"}
    incoming = folder / _INCOMING if exists else folder.with_name(f".{folder.name}{_INCOMING}")
    with _writing(folder):
        try:
            incoming.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                _flush(incoming / name, content)
            if exists:
                _swap(folder, list(files))
            else:
                incoming.rename(folder)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)


def _swap(folder: Path, names: list[str]) -> None:
    (folder / _EARLIER).mkdir()
    try:
        for name in reversed(names):
            if (folder / name).exists():
                (folder / name).replace(folder / _EARLIER / name)
        for name in names:
            (folder / _INCOMING / name).replace(folder / name)
    finally:
        _recover(folder)


def _recover(folder: Path) -> None:
    """Undo a swap that did not finish, or tidy up after one that did."""
    if not (folder / _EARLIER).is_dir():
        return
    if not (folder / SUMMARY).exists():
        earlier = _listed(folder / _EARLIER) or {}
        for name in (_listed(folder / _INCOMING) or {}).keys() - earlier.keys():
            (folder / Path(name).name).unlink(missing_ok=True)
        for path in sorted((folder / _EARLIER).iterdir(), key=lambda path: path.name == SUMMARY):
            path.replace(folder / path.name)
    shutil.rmtree(folder / _EARLIER)


def _flush(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def check_file(path: Path, mark: bytes) -> None:
    """Raise `InputError` if `path` cannot be written, or is a file that movezoo did not write.

    `mark` is a regular expression that matches the start of movezoo's own files of this kind.
    """
    with _writing(path):
        if os.path.lexists(path) and not (path.is_file() and re.match(mark, path.read_bytes())):
            raise InputError(f"{path} exists and movezoo did not write it. Change --out.")
        if home := unwritable(path.parent):
            raise InputError(f"{home} is not a folder that can be written. Change --out.")


def write_file(path: Path, content: bytes, mark: bytes) -> None:
    """Write one file, if `check_file` allows it."""
    check_file(path, mark)
    with _writing(path):
        _place(path, content)


def check_recorded(path: Path) -> bytes:
    """Raise `InputError` if `path` exists and is not in the hidden list of hashes beside it.

    Returns the contents of that list.
    """
    record = path.parent / _WRITTEN
    with _writing(path):
        known = record.read_bytes() if record.exists() else b""
        ours = path.is_file() and _entry(path, path.read_bytes()) in known
        if os.path.lexists(path) and not ours:
            raise InputError(
                f"{path} is not a figure or table that movezoo wrote, or has changed since, so it "
                "will not be replaced. Move it, or choose another name."
            )
    return known


def write_recorded(path: Path, content: bytes) -> None:
    """Write a file whose contents cannot show that movezoo wrote it, such as an image.

    Its hash is added to a hidden list beside it, so that it may be replaced later.
    """
    known = check_recorded(path)
    with _writing(path):
        _place(path, content)
        if (entry := _entry(path, content)) not in known:
            # Appending is safe when several commands run at once.
            with (path.parent / _WRITTEN).open("ab") as file:
                file.write(entry)


def _entry(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + content).hexdigest().encode() + b"\n"


def _place(path: Path, content: bytes) -> None:
    # Unique to this writer.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_INCOMING}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _flush(partial, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
