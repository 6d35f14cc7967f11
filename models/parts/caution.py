"""The record that holds a warning about a fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caution:
    """Something that the user should know before trusting a fit.

    Attributes:
        code: the kind of warning. Code that picks among warnings reads this, and never the text.
        fact: what was found, in whole sentences.
        advice: what the user might do about it.
        state: the state that the warning is about, if any, counted from 1.
    """

    code: str
    fact: str
    advice: str = ""
    state: int | None = None

    def __str__(self) -> str:
        return f"{self.fact} {self.advice}".strip()
