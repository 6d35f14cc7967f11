"""How much input one call reads."""

from movezoo.models.parts.errors import InputError

LIMITS = {"rows": 30_000_000, "columns": 1_000, "bytes once unpacked": 4_000_000_000}


def check_limit(what: str, count: int, name: str) -> None:
    """Refuse the input called `name` if it has too many of `what`."""
    if count > LIMITS[what]:
        raise InputError(
            f"{name} has more than {LIMITS[what]:,} {what}, which is the limit. "
            "Split it, or export only what you need."
        )
