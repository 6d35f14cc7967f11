"""Summing out the hidden states: a NumPyro handler that collects them for the forward filter."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from numpyro.handlers import Messenger

from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.emissions.switching import SummedOut, Switching
from movezoo.models.parts.errors import InputError


class Stream(NamedTuple):
    """An observed `Switching` site."""

    site: Switching
    value: Array


class Hidden(NamedTuple):
    """A hidden chain and the observed streams that depend on it: the forward filter's input."""

    chain: Chain
    streams: dict[str, Stream]

    @property
    def recursive(self) -> Stream | None:
        """The stream whose emission depends on earlier rows, and needs a Kalman filter, if any."""
        return next((s for s in self.streams.values() if s.site.remembers), None)

    @property
    def carries(self) -> bool:
        """Whether a run's observations depend on the runs before it."""
        return bool(self.recursive and self.recursive.site.emission.carries)

    def continuous(self) -> list[str]:
        """The names of the streams that hold one continuous number for each row."""
        single = {name: site for name, (site, value) in self.streams.items() if value.ndim == 1}
        return [name for name, site in single.items() if not site.emission.support.is_discrete]

    def scored(self) -> Array:
        """(row,) whether any stream scores each row."""
        return jnp.stack([site.scored(value) for site, value in self.streams.values()]).any(axis=0)


class sum_out(Messenger):
    """Hide a chain's site and its `Switching` sites from outer handlers, and collect them.

    Observed states are left alone, so they are scored as data.
    """

    def __init__(self) -> None:
        self.name = ""
        self.chain: Chain | None = None
        self.streams: dict[str, Stream] = {}
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        name, part = msg["name"], msg["fn"]
        while hasattr(part, "base_dist"):
            part = part.base_dist
        is_chain = isinstance(part, Chain) and msg["value"] is None
        is_stream = isinstance(part, Switching) and isinstance(part.states, SummedOut)
        if not (is_chain or is_stream):
            return
        if part is not msg["fn"] or msg["scale"] is not None or msg["cond_indep_stack"]:
            raise InputError(
                f"The site {name!r} is inside a plate, scale or mask, which has no meaning once "
                "the states are summed out. Move it outside; to skip rows, make them NaN."
            )
        if is_chain:
            if self.chain is not None:
                raise InputError(f"The site {name!r} is a second hidden chain; a model has one.")
            self.name, self.chain, msg["value"] = name, part, SummedOut()
        else:
            if msg["value"] is None:
                raise InputError(f"The site {name!r} depends on the states, so it needs obs=.")
            self.streams[name] = self._checked(name, part, jnp.asarray(msg["value"]))
        msg["stop"] = True

    def _checked(self, name: str, site: Switching, value: Array) -> Stream:
        assert self.chain is not None
        if site.emission.batch_shape[-1:] not in ((), (1,), (self.chain.states,)):
            raise InputError(
                f"The emission of {name!r} has batch shape {site.emission.batch_shape}, whose last "
                f"axis should be the {self.chain.states} states. Join columns with .to_event(1)."
            )
        if value.shape != site.event_shape:
            raise InputError(f"{name!r} expects shape {site.event_shape}, not {value.shape}.")
        if site.remembers and any(other.site.remembers for other in self.streams.values()):
            raise InputError(f"The site {name!r} is a second emission with memory; the limit is 1.")
        return Stream(site, value)

    @property
    def hidden(self) -> Hidden | None:
        """What was collected, or None for a model with no hidden states."""
        if self.chain is None:
            return None
        if not self.streams:
            raise InputError(f"No Switching site is observed under the chain {self.name!r}.")
        return Hidden(self.chain, self.streams)
