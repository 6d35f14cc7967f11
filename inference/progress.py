"""Progress messages for long computations, sent to the `movezoo` logger at level INFO."""

import logging
import time

announce = logging.getLogger("movezoo").info


class Counter:
    """Announces how far a loop has come, every ten seconds or so."""

    def __init__(self, doing: str, total: int) -> None:
        self.doing, self.total, self.last = doing, total, -float("inf")

    def reached(self, done: int) -> None:
        if time.monotonic() - self.last > 10:
            announce(f"{self.doing}: {done / self.total:.0%}")
            self.last = time.monotonic()
