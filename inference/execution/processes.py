"""Processes that work together, and the values that they send each other."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from movezoo.inference.execution.serialisation import pack, unpack
from movezoo.models.parts.errors import InputError

_PATIENCE = 30 * 86_400_000  # milliseconds; it is a missed heartbeat that ends a vain wait


@dataclass(frozen=True)
class Team:
    """This process's place among several. Rank 0 gives orders, and the others follow them.

    Attributes:
        client: of `jax.distributed`'s coordinator, whose key-value store carries the values.
    """

    rank: int
    size: int
    client: Any
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def followers(self) -> range:
        return range(1, self.size)

    def send(self, to: int, subject: str | int, value: Any) -> None:
        """It does not wait for the receiver. A value is whatever `packing` can hold."""
        pack(file := io.BytesIO(), value=value)
        self.client.key_value_set_bytes(f"movezoo/{self.rank}/{to}/{subject}", file.getvalue())

    def receive(self, sender: int, subject: str | int) -> Any:
        key = f"movezoo/{sender}/{self.rank}/{subject}"
        packed = self.client.blocking_key_value_get_bytes(key, _PATIENCE)
        self.client.key_value_delete(key)
        return unpack(io.BytesIO(packed), "value")

    def order(self, *parts: Any) -> int:
        """Send to every follower, from any thread. The number returned is the answers' subject."""
        number = next(self._numbers)
        for rank in self.followers:
            self.send(rank, number, parts)
        return number

    def dismiss(self, trouble: str) -> None:
        """End the orders. If there was trouble, the followers raise it."""
        self.order(None, trouble)

    def orders(self) -> Iterator[tuple[int, tuple]]:
        for number in self._numbers:
            match self.receive(0, number):
                case None, "":
                    return
                case None, trouble:
                    raise InputError(f"Process 0 stopped. {trouble}")
                case parts:
                    yield number, parts
