"""Summing out the hidden states for inference that is not movezoo's, as a NumPyro handler."""

from typing import Any

import jax
import numpyro

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for, is_plain
from movezoo.inference.hidden import Hidden, collect_hidden
from movezoo.models.parts.conjugate.base import Conjugate
from movezoo.models.parts.errors import InputError

ACCURATE = Cutoffs().accurate()


class sum_out(collect_hidden):
    """Replace a chain and its `Switching` sites by one factor, their marginal log likelihood.

    The factor takes the name of the chain's site.
    """

    def __init__(self, fn: Any = None, cutoffs: Cutoffs = ACCURATE) -> None:
        super().__init__(fn)
        self.cutoffs = cutoffs

    def __enter__(self) -> None:
        self.chain, self.streams = None, {}
        super().__enter__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if isinstance(msg.get("fn"), Conjugate) and msg["value"] is None:
            raise InputError(
                f"The site {msg['name']!r} is drawn in closed form given the states, so they "
                "cannot be summed out. Fit this model with the method gibbs."
            )
        super().process_message(msg)

    def __exit__(self, kind: Any, *rest: Any) -> None:
        super().__exit__(kind, *rest)
        if kind is None and (hidden := self.hidden):
            check_precision(hidden)
            numpyro.factor(self.name, filter_for(hidden, self.cutoffs).log_likelihood())


def check_precision(hidden: Hidden | None) -> None:
    """Refuse 32 bits, JAX's default, for a filter whose probabilities would underflow in them."""
    if hidden and not (jax.config.jax_enable_x64 or is_plain(hidden)):
        raise InputError(
            f"The filter for {next(iter(hidden.streams))!r} needs 64-bit arithmetic. Call "
            "numpyro.enable_x64() first."
        )
