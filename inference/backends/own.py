"""A user's own backend: a function from a `LogDensity` to draws or to a point."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from movezoo.inference.backend import Backend, needs_exact_likelihood, needs_set_states
from movezoo.inference.density import LogDensity
from movezoo.inference.estimate import Estimate
from movezoo.inference.pointwise import log_posterior
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.errors import InputError

_FEWEST = 40  # draws in a chain, below which the diagnostics cannot be computed
_SHORT = 0.1  # nats below the mode at which an optimiser has not converged


def adapted(backend: Backend) -> Backend:
    """The user's backend as one that takes a target and returns an `Estimate`."""
    if isinstance(backend.run, OwnRun):
        return backend
    parameters = list(inspect.signature(backend.run).parameters.values())
    required = [p for p in parameters[2:] if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if len(parameters) < 2 or required:
        raise InputError(
            f"The method {backend.name} must take the log density and a seed, and give any other "
            "argument a default, as in def sampler(density, seed, *, draws=1000)."
        )
    run = OwnRun(backend.name, backend.run, backend.uses_prior)
    refusals = needs_exact_likelihood, needs_set_states, *backend.refusals
    return Backend(backend.name, run, refusals, backend.uses_prior)


class OwnRun:
    """Runs the user's function, and checks what it returns. It has that function's options."""

    def __init__(self, name: str, function: Callable[..., Any], uses_prior: bool) -> None:
        self.name, self.function, self.uses_prior = name, function, uses_prior
        self.__signature__ = inspect.signature(function)

    def __call__(self, target: Target, seed: int, **options: Any) -> Estimate:
        density = LogDensity(target, seed, self.uses_prior)
        if not density.size:
            return density.laplace
        found = self.function(density, seed, **options)
        paired = isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], Mapping)
        points, stats = found if paired else (found, {})
        points = self._checked(points, density.size)
        if points.ndim == 1:
            return self._of_point(density, points)
        return self._of_draws(density, points.reshape(-1, *points.shape[-2:]), stats)

    def _checked(self, points: Any, size: int) -> np.ndarray:
        shape: tuple[int, ...] = getattr(points, "shape", ())
        if not (1 <= len(shape) <= 3 and shape[-1] == size):
            raise InputError(
                f"The method {self.name} must return draws of shape (chain, draw, {size}) or a "
                f"point of shape ({size},), not {shape or type(points).__name__}."
            )
        if len(shape) > 1 and shape[-2] < _FEWEST:
            raise InputError(f"The method {self.name} must return {_FEWEST} or more draws a chain.")
        if not np.isfinite(points := np.asarray(points, float)).all():
            raise InputError(
                f"The method {self.name} returned numbers that are not finite. Start it from "
                "density.starts(chains), with smaller steps."
            )
        return points

    def _of_point(self, density: LogDensity, point: np.ndarray) -> Estimate:
        """The Laplace approximation, moved to the optimiser's point."""
        start = density.laplace
        short = density.objective(point)[0] - density.objective(start.point)[0]
        moved = replace(start, point=point, draws=start.draws + (point - start.point), profile=None)
        if abs(short) < _SHORT:
            return moved
        side = "below" if short > 0 else "above"
        fact = (
            f"The fit did not converge: {self.name} stopped {abs(short):.3g} nats {side} the mode"
        )
        warning = Caution("not_converged", f"{fact} whose curvature gives the intervals.")
        return replace(moved, converged=False, warnings=[*start.warnings, warning])

    def _of_draws(self, density: LogDensity, draws: np.ndarray, stats: Mapping) -> Estimate:
        start, stats = density.laplace, {str(k): np.asarray(v) for k, v in stats.items()}
        for name, each in stats.items():
            if each.size != draws[..., 0].size:
                raise InputError(
                    f"The statistic {name!r} of {self.name} must have one value for each draw."
                )
            stats[name] = each.reshape(draws.shape[:2])
        found = replace(start, draws=draws, sampled=True, stats=stats, profile=None)
        # Chains that agree on a minor peak pass every diagnostic, so compare them with the mode.
        some = np.concatenate(draws)[:: -(-draws[..., 0].size // 16)]
        peak, *heights = log_posterior(start.target, np.vstack([start.point, some]))
        if not self.uses_prior or (short := peak - np.median(heights)) < 10 + 2 * density.size:
            return found
        warning = Caution(
            "missed_mode",
            f"The sampler did not converge: the draws of {self.name} lie {short:.0f} nats below "
            "the posterior's mode.",
            "Start its chains from density.starts(chains).",
        )
        return replace(found, warnings=[*start.warnings, warning])
