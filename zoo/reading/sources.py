"""From files, folders, archives and DataFrames to sheets."""

import bz2
import contextlib
import gzip
import hashlib
import lzma
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import IO, Any

import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.delimited import read_delimited
from movezoo.reading.formats import FORMATS, frame_sheet
from movezoo.reading.limits import check_limit
from movezoo.reading.options import Account, Source
from movezoo.reading.sheet import NotData, Sheet

_PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FOREIGN = {".xls", ".ods", ".rds", ".rda", ".rdata", ".shp", ".gpkg", ".kml", ".kmz", ".pdf"}


def read_each[T](source: Source, account: Account, parse: Callable[[Sheet], T]) -> list[T]:
    """`parse` applied to every sheet in `source`.

    A folder, archive or workbook may hold other things beside the data. Those are skipped with a
    warning, but each thing that the user named must yield something.
    """
    items = list(source) if isinstance(source, list | tuple) else [source]
    groups = [[item] if isinstance(item, pd.DataFrame) else _files(item) for item in items]
    paths = {path for group in groups for path in group if isinstance(path, Path)}
    namesakes = Counter(path.name for path in paths)
    parsed: list[T] = []
    for number, group in enumerate(groups, 1):
        before, skipped = len(parsed), list[NotData]()
        for item in group:
            if isinstance(item, pd.DataFrame):
                name = f"DataFrame {number}" if len(groups) > 1 else "The DataFrame"
                sheets = [frame_sheet(item, name, str(number))]
            else:
                name = f"{item.parent.name}/{item.name}" if namesakes[item.name] > 1 else item.name
                sheets = _file_sheets(item, name, account, skipped)
            while sheets:  # so that each one's text is freed once it is parsed
                try:
                    parsed.append(parse(sheets.pop(0)))
                except NotData as error:
                    skipped.append(error)
        if len(parsed) == before:
            raise InputError(skipped[0] if skipped else f"{name} holds no table with a header.")
        # Only the first sentence: the rest quotes the file, which may say where it was made.
        account.warnings += [f"{str(error).split('. ')[0]}, and was skipped." for error in skipped]
    if not parsed:
        raise InputError("No files were given. Name at least one.")
    return parsed


def _files(item: Any) -> list[Path]:
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"Give a file, a folder or a DataFrame, not a {type(item).__name__}.")
    with _explained(str(item)):
        path = Path(item).expanduser().absolute()
        if path.is_file():
            return [path]
        if not path.is_dir():
            raise InputError(f"There is no file or folder {item}. Check its name.")
        if files := sorted(p for p in path.iterdir() if p.is_file() and _is_table(p, ".zip")):
            return files
    raise InputError(f"The folder {item} has no files that end in {', '.join(FORMATS)} or .zip.")


def _is_table(path: PurePath, *others: str) -> bool:
    hidden = path.name.startswith((".", "~$"))  # left by macOS and by Excel
    return not hidden and path.suffix.lower() in (*FORMATS, *_PACKED, *others)


def _file_sheets(path: Path, name: str, account: Account, skipped: list[NotData]) -> list[Sheet]:
    with _explained(name), path.open("rb") as stream, ThreadPoolExecutor(1) as aside:
        check_limit("bytes once unpacked", path.stat().st_size, name)
        digest = aside.submit(_digest, path)
        if path.suffix.lower() != ".zip":
            sheets = _sheets(stream, name, account, skipped)
        else:
            archive = zipfile.ZipFile(stream)
            members = [m for m in archive.infolist() if _is_table(PurePath(m.filename))]
            check_limit("bytes once unpacked", sum(member.file_size for member in members), name)
            sheets = []
            for member in sorted(members, key=lambda member: member.filename):
                sheets += _sheets(archive.open(member), member.filename, account, skipped)
        account.inputs.append({"name": path.name, "sha256": digest.result()})
    return sheets


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _sheets(stream: IO[bytes], name: str, account: Account, skipped: list[NotData]) -> list[Sheet]:
    path = PurePath(name)
    if unpack := _PACKED.get(path.suffix.lower()):
        stream, path = unpack(stream), path.with_suffix("")
    if path.suffix.lower() in _FOREIGN:
        raise InputError(f"{name} is in a format that movezoo does not read. Save it as CSV.")
    read = FORMATS.get(path.suffix.lower(), read_delimited)
    try:
        with _explained(name):
            return list(read(stream, name, path.with_suffix("").as_posix(), account.options))
    except NotData as error:
        skipped.append(error)
        return []


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn whatever a library raises on a file that it cannot read into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError:
        raise InputError(
            f"{name} is not text in the encoding expected, which is UTF-8 unless you give another. "
            "Name it with --encoding: Windows often writes cp1252 or utf-16."
        ) from None
    except Exception as error:
        detail = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise InputError(
            f"{name} cannot be read ({detail}). If it is damaged, export or copy it again."
        ) from error
