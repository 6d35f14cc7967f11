"""Summing out the hidden states: a NumPyro handler that collects them for the forward filter."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from numpyro.handlers import Messenger

from movezoo.models.parts.chains.base import NEVER, Chain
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

    def by_mode(self) -> "Hidden":
        """The same with each mode as a state of its own, as the filters take it."""
        return self._replace(chain=self.chain.by_mode())

    def widened(self, each: Array) -> Array:
        """Repeat a (row, 1 or state, ...) array until its second axis has one for each mode."""
        times = self.chain.states * self.chain.modes // each.shape[1]
        return jnp.concatenate([each] * times, axis=1)

    def scores(self, evidence: Array | float = 0.0) -> Array:
        """(row, state) the log densities of the streams with no memory, plus `evidence`."""
        total = evidence + jnp.zeros((len(self.chain.clock.step), self.chain.states))
        for site, value in self.streams.values():
            if not site.remembers:
                total += self.widened(jnp.maximum(site.scores(value), NEVER))
        return total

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
        widths = 1, self.chain.states, self.chain.states * self.chain.modes
        if (site.emission.batch_shape or (1,))[-1] not in widths:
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
