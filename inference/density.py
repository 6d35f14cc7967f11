"""The flat log density that an outside sampler or optimiser receives."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.windows import stacked
from movezoo.inference.optimise import starts
from movezoo.inference.optimise.mode import laplace_approximation, objective_for
from movezoo.inference.optimise.random_effects import whitened
from movezoo.inference.pointwise import values_at
from movezoo.inference.sum_out import check_precision
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError


class LogDensity:
    """A model's log posterior as a function of one unconstrained vector, with states summed out.

    Call it on a point. JAX can compile and differentiate the call.

    Attributes:
        size: the length of a point.
        mode: (size,) the best optimum that the search found.
        covariance: (size, size) that of the Laplace approximation, which suits a mass matrix.
    """

    def __init__(self, target: Target, seed: int, use_prior: bool = True) -> None:
        self.laplace: Estimate = whitened(laplace_approximation(target, seed, use_prior))
        self.mode, self.covariance = self.laplace.point, self.laplace.spread
        self.size = len(self.mode)
        self.objective = objective_for(self.laplace.target, use_prior)
        self._bundles = jax.device_get(stacked(self.laplace.target))

    def __call__(self, point: Array | np.ndarray) -> Array:
        self._check(jnp.shape(point))
        check_precision(self.laplace.target.structure.hidden)
        whole = self._bundles

        def share(bundle: tuple[Any, Array]) -> Array:
            run = replace(whole.target, data=bundle[0]).run(jnp.asarray(point, float))
            prior = run.log_prior if self.objective.use_prior else sum(run.factors.values())
            return prior / len(whole.counted) + run.log_likelihood(counted=bundle[1])

        each = share if len(whole.counted) == 1 else jax.checkpoint(share)
        return lax.map(each, (whole.target.data, whole.counted)).sum()

    def _check(self, shape: tuple[int, ...]) -> None:
        if shape != (self.size,):
            raise InputError(f"A point has shape ({self.size},), not {shape}.")

    @jax.enable_x64()
    def value_and_grad(self, point: ArrayLike) -> tuple[float, np.ndarray]:
        """The log density and its gradient in NumPy, for code that does not use JAX."""
        self._check(np.shape(point))
        value, slope = self.objective(np.asarray(point, float))
        return -value, -slope

    @jax.enable_x64()
    def starts(self, chains: int, seed: int = 0) -> np.ndarray:
        """(chains, size) overdispersed points, about the mode and any peak nearly as high."""
        rng = np.random.default_rng(seed)
        return np.array([starts.dispersed(self.laplace, chain, rng) for chain in range(chains)])

    @jax.enable_x64()
    def values(self, points: ArrayLike) -> dict[str, np.ndarray]:
        """Each parameter by name, at (..., size) points."""
        points = np.asarray(points, float)
        self._check(points.shape[-1:])
        found = values_at(self.laplace.target, points.reshape(-1, self.size))
        return {k: x.reshape(points.shape[:-1] + x.shape[1:]) for k, x in found.items()}
