"""Declare the units, term names and example values of a model's parameters."""

from typing import Any

from numpyro.handlers import Messenger


class about(Messenger):
    """Describe the `sample` and `deterministic` sites inside a `with` block.

    A site inside `numpyro.plate("state", ...)` is known to have one value for each state, and needs
    no declaration of that.

    Args:
        unit: as it should appear in tables, in metres and minutes.
        terms: names for the entries along the site's last axis.
        example: values for the first and last state when data are simulated with none given.
            States between are evenly spread, on the log scale if both are positive.
    """

    def __init__(
        self,
        unit: str = "",
        *,
        terms: tuple[str, ...] = (),
        example: tuple[float, float] | None = None,
    ) -> None:
        self.notes: dict[str, Any] = {"unit": unit, "terms": terms, "example": example}
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        msg.setdefault("about", self.notes)
