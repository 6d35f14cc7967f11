"""Checkpoints: a long run's state in a file, so that it can resume with the same draws.

A backend that takes `checkpoint: Checkpoint = NOWHERE` is written as rounds over explicit state:

    start = checkpoint.estimate("mode", target, lambda: laplace_approximation(target, seed, True))
    chain = checkpoint.state("chain", lambda: _Chain(start.point, np.random.default_rng(seed)))
    while len(chain.draws) < draws:
        advance(chain)  # in place
        checkpoint.save_if_due()
    checkpoint.save()

A resumed run passes through the same code, and `state` then returns what was saved instead of
creating it. So everything that one round leaves to the next, including random generators, must be
in some state, and saves must be requested only between rounds, from one thread. `serialisation`
says what a state can be made of.
"""

import contextlib
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.serialisation import pack, unpack
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError

PAUSE, SHARE = 5.0, 0.01
"""Saves are this many seconds apart, or more if they would take over this share of the time."""


class Checkpoint:
    """The named states of one run, and the file that keeps them. With no path, nothing is kept.

    Attributes:
        identity: values that tell this run from others. If the file exists they are
            the ones saved in it, for the caller to compare with its own.
    """

    def __init__(self, path: Path | None = None, identity: Any = None) -> None:
        self.path, self.identity = path, identity
        self._states: dict[str, Any] = {}
        self._run = 0
        self._due, self._failing = monotonic() + PAUSE, False
        # The states are loaded on first use, since only the version that saved them can do that.
        self._unopened = bool(path and os.path.lexists(path))
        if path and self._unopened:
            self.identity = _read(path, "identity")

    def begin_again(self) -> None:
        """Keep the states of a second run apart from the first's. The two share their estimates."""
        self._run += 1

    def state[S](self, name: str, begin: Callable[[], S]) -> S:
        """The state saved under this name, or else `begin()`. Later saves include changes to it."""
        return self._state(name + "+" * self._run, begin)

    def _state[S](self, name: str, begin: Callable[[], S]) -> S:
        if self.path is None:
            return begin()
        if self._unopened:
            self._states, self._unopened = _read(self.path, "states"), False
        if name not in self._states:
            self._states[name] = begin()
            self.save()
        return self._states[name]

    def estimate(self, name: str, target: Target, make: Callable[[], Estimate]) -> Estimate:
        """As `state`, for an estimate on this target."""

        def apart() -> tuple[Cutoffs, Estimate]:
            made = make()
            return made.target.cutoffs, replace(made, target=None)  # type: ignore[arg-type]

        cutoffs, estimate = self._state(name, apart)
        return replace(estimate, target=target.with_cutoffs(cutoffs))

    def save_if_due(self) -> None:
        """Save if enough time has passed since the last save."""
        if monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """Replace the file atomically. If that fails, the old one stays and the run goes on."""
        if self.path is None or not self._states:
            return
        began = monotonic()
        try:
            _write(self.path, self.identity, self._states)
            self._failing = False
        except OSError as error:
            if not self._failing:
                logging.getLogger("movezoo").warning(
                    f"The checkpoint {self.path} cannot be written ({error.strerror}). The run "
                    "goes on, and keeps trying."
                )
            self._failing = True
        now = monotonic()
        self._due = now + max(PAUSE, (now - began) / SHARE)


NOWHERE = Checkpoint()


def _write(path: Path, identity: Any, states: dict[str, Any]) -> None:
    partial = path.with_name(f".{path.name}.movezoo-incoming")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            pack(file, identity=identity, states=states)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _read(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            return unpack(file, name)
    except PermissionError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except Exception as error:  # zipfile and NumPy raise many kinds
        raise InputError(
            f"{path} is damaged or is not a movezoo checkpoint. Restore it from a copy, or move "
            "it away to start again."
        ) from error
