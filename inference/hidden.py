"""A model's hidden chain and its streams, and the NumPyro handler that collects them."""

import copy
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from numpyro.handlers import Messenger

from movezoo.models.parts.chains.base import NEVER, Chain
from movezoo.models.parts.chains.markov import Histories, Memoryless
from movezoo.models.parts.emissions.switching import SummedOut, Switching
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.past.lags import histories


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

    @property
    def state_lags(self) -> int:
        """The most earlier states that any emission depends on."""
        return max((site.state_lags for site, _ in self.streams.values()), default=0)

    def by_history(self) -> "Hidden":
        """The same with each history of states as a state of its own."""
        assert isinstance(self.chain, Memoryless)
        streams = {name: Stream(copy.copy(site), x) for name, (site, x) in self.streams.items()}
        for site, _ in streams.values():
            site.state_lags = 0
        return Hidden(Histories(self.chain, self.state_lags), streams)

    def by_mode(self) -> "Hidden":
        """The same with each mode as a state of its own, as the filters take it."""
        return self._replace(chain=self.chain.by_mode())

    def widened(self, each: Array) -> Array:
        """Repeat a (row, 1 or state, ...) array until its second axis has one for each mode.

        With `state_lags`, it has one for each history.
        """
        width = self.chain.states ** (1 + self.state_lags) * self.chain.modes
        return jnp.concatenate([each] * (width // each.shape[1]), axis=1)

    def scores(self, evidence: Array | float = 0.0) -> Array:
        """(row, state or history) log densities of the streams with no memory, plus `evidence`."""
        total = evidence + jnp.zeros((len(self.chain.clock.step), self.chain.states))
        total = self.widened(total) if self.state_lags else total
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


class collect_hidden(Messenger):
    """Hide a chain's site and its `Switching` sites from outer handlers, and collect them.

    It scores nothing, so the caller must pass `hidden` to a filter. Observed states are left alone,
    so they are scored as data.
    """

    def __init__(self, fn: Any = None) -> None:
        self.name = ""
        self.chain: Chain | None = None
        self.streams: dict[str, Stream] = {}
        super().__init__(fn)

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
        if site.state_lags:
            self._check_lags(name, site, self.chain)
        elif (site.emission.batch_shape or (1,))[-1] not in widths:
            raise InputError(
                f"The emission of {name!r} has batch shape {site.emission.batch_shape}, whose last "
                f"axis should be the {self.chain.states} states. Join columns with .to_event(1)."
            )
        if value.shape != site.event_shape:
            raise InputError(f"{name!r} expects shape {site.event_shape}, not {value.shape}.")
        if site.remembers and any(other.site.remembers for other in self.streams.values()):
            raise InputError(f"The site {name!r} is a second emission with memory; the limit is 1.")
        return Stream(site, value)

    def _check_lags(self, name: str, site: Switching, chain: Chain) -> None:
        if not isinstance(chain, Memoryless) or chain.modes > 1 or site.remembers:
            raise InputError(
                f"The site {name!r} has state_lags, which needs a Markov chain with no modes and "
                "an emission with no Kalman filter. Use MarkovChain or ContinuousMarkovChain."
            )
        count = len(histories(chain.states, site.state_lags))
        if site.emission.batch_shape[-1:] != (count,):
            raise InputError(
                f"The emission of {name!r} has batch shape {site.emission.batch_shape}, whose last "
                f"axis should be the {count} histories. Index its parameters by "
                f"histories({chain.states}, {site.state_lags})."
            )

    @property
    def hidden(self) -> Hidden | None:
        """What was collected, or None for a model with no hidden states."""
        if self.chain is None:
            return None
        if not self.streams:
            raise InputError(f"No Switching site is observed under the chain {self.name!r}.")
        hidden = Hidden(self.chain, self.streams)
        if hidden.state_lags and hidden.recursive:
            raise InputError(f"The chain {self.name!r} cannot have state_lags and a Kalman filter.")
        return hidden
