"""Limits on the size of the input that one call reads."""

import io
from typing import IO

from movezoo.models.parts.errors import InputError

LIMITS = {"rows": 30_000_000, "columns": 1_000, "bytes once unpacked": 4_000_000_000}


def check_limit(what: str, count: int, name: str) -> None:
    """Refuse the input called `name` if it has too many of `what`."""
    if count > LIMITS[what]:
        raise InputError(
            f"{name} has more than {LIMITS[what]:,} {what}, which is the limit. "
            "Split it, or export only what you need."
        )


def read_whole(stream: IO[bytes], name: str) -> bytes:
    """Read a whole stream within the size limit, since a compressed one may expand to any size."""
    whole = io.BytesIO()
    while chunk := stream.read(1 << 20):
        check_limit("bytes once unpacked", whole.tell() + whole.write(chunk), name)
    return whole.getvalue()
