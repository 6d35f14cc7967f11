"""A warning, as a record."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caution:
    """Something that the user should know before trusting a fit.

    Attributes:
        code: the kind of warning. Code that picks among warnings reads this, and never the text.
        fact: what was found, in whole sentences.
        advice: what the user might do about it.
        state: the one that it is about, counted from 1.
    """

    code: str
    fact: str
    advice: str = ""
    state: int | None = None

    def __str__(self) -> str:
        return f"{self.fact} {self.advice}".strip()
