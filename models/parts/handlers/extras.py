"""Settings that every model takes, including a user's own, by wrapping it in effect handlers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from movezoo.models.parts.chains.routes import forbidding
from movezoo.models.parts.data import Data
from movezoo.models.parts.handlers.covariates import covariates
from movezoo.models.parts.handlers.known import labelling
from movezoo.models.parts.handlers.modes import nesting
from movezoo.models.parts.handlers.pooling import pooling
from movezoo.models.parts.handlers.streams import streaming
from movezoo.models.parts.handlers.varying import SWITCHING, Shifts, varying

WRAPPERS: list[Callable[..., Any]] = [nesting, forbidding, streaming, labelling]
"""Innermost first. Each is `wrapper(model, data, *, setting=default)` and calls `model(data)`."""

SHIFTERS: list[Callable[..., Any]] = [pooling]
"""Each is `shifter(data, declared, *, setting=default...)`, which gives `varying.Shifts`."""


def _settings_of(extra: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(extra).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


DEFAULTS = {k: v for extra in WRAPPERS + SHIFTERS for k, v in _settings_of(extra).items()}
DEFAULTS[SWITCHING] = ""


@dataclass(frozen=True)
class Extended:
    """A model wrapped to take the settings named in `added`.

    If `shifted` is false, covariates and random effects are left out, so no parameter varies by
    row.
    """

    model: Callable[..., Any]
    added: tuple[str, ...]
    shifted: bool = True

    def formulas(self, options: dict[str, Any]) -> dict[str, str]:
        """The settings that are formulas: for switching, or for a parameter."""
        return {k: options[k] for k in self.added if k == SWITCHING or k not in DEFAULTS}

    def __call__(self, data: Data, **options: Any) -> None:
        added = {name: options.pop(name) for name in self.added}

        def asked(extras: list[Callable[..., Any]]) -> list[Callable[..., Any]]:
            each = [(f, {k: added[k] for k in _settings_of(f) if k in added}) for f in extras]
            return [partial(extra, **settings) for extra, settings in each if settings]

        model: Callable[[Data], Any] = partial(self.model, **options)
        for wrapper in asked(WRAPPERS):
            model = partial(wrapper, model)
        sources: list[Shifts] = [*asked(SHIFTERS)]
        if formulas := self.formulas(added):
            sources.insert(0, partial(covariates, formulas=formulas))
        if sources and self.shifted:
            varying(model, data, sources)
        else:
            model(data)
