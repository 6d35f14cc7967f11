"""Progress and warnings on standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

from movezoo.reading.overview import printable
from movezoo.report.phrases import counted

logger = logging.getLogger("movezoo")


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.began = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        label = f"[{record.created - self.began:4.0f} s]"
        label = "Warning:" if record.levelno >= logging.WARNING else label
        print(label, printable(record.getMessage()), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing(progress: bool = True) -> Iterator[None]:
    """Print the `movezoo` logger's messages to standard error within this context.

    If `progress` is false, the logging configuration is left as it is.
    """
    if not progress or any(isinstance(handler, _Lines) for handler in logger.handlers):
        yield
        return
    handler, level, propagate = _Lines(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def say_what_was_read(record: dict[str, Any]) -> None:
    """Log how many rows were kept and dropped, and the notes made while reading."""
    drops = [f"{count:,} for {why.replace('_', ' ')}" for why, count in record["dropped"].items()]
    logger.info(
        f"Kept {record['fixes']:,} rows of {counted(record['animals'], 'animal')} in "
        + counted(record["bursts"], "burst")
        + (f", and dropped {', '.join(drops)}" if drops else "")
    )
    for note in record["notes"]:
        logger.info(note)
