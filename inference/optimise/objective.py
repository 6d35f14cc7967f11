"""The optimisers' objective: minus a target's log density, as a function of NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from movezoo.inference import passes
from movezoo.inference.optimise import differences, latent
from movezoo.inference.programs.program import compiled, interpreted
from movezoo.inference.target import Target

BOUND = 5.0
"""The soft bounds of maximum likelihood, in prior standard deviations from the prior's median."""
_CACHED = 256  # passes: more than a Hessian takes, so that the one at its centre stays cached
# The gradient, in nats per unit step, above which the optimiser has stalled rather than converged,
# and how many times it may then be restarted.
_STEEP, _ESCAPES = 1000.0, 6


class PriorBox(NamedTuple):
    """The prior's median and robust standard deviation, for each entry of the flat vector.

    An entry whose spread is 0 is held fixed.
    """

    centre: np.ndarray
    spread: np.ndarray


@compiled(effort=0)
def _prior(target: Target, point: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda x: target.run(x).log_prior)(point)


@compiled(effort=0)
def _factors(target: Target, point: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda x: sum(target.run(x).factors.values()))(point)


@interpreted
def _prior_draws(target: Target) -> Array:
    run = target.run()

    def draw(key: Array) -> Array:
        keys = jax.random.split(key, max(len(run.priors), 1))
        values = {}
        for key, (name, prior) in zip(keys, run.priors.items(), strict=False):
            place = run.sites[name].free
            if place and place.start == place.stop:  # nothing to draw
                values[name] = run.values[name]
                continue
            try:
                values[name] = prior.sample(key).reshape(run.sites[name].shape)
            except NotImplementedError:  # an improper prior
                values[name] = jnp.full(run.sites[name].shape, jnp.nan)
        return run.flatten(values)

    return jax.vmap(draw)(jax.random.split(jax.random.key(0), 512))


def prior_box(target: Target) -> PriorBox:
    """Estimate the box from prior draws. A prior that cannot be sampled gets centre 0, spread 2."""
    draws = np.array(_prior_draws(target.for_priors))
    if not draws.size:
        return PriorBox(np.zeros(0), np.zeros(0))
    draws[:, ~np.isfinite(draws).any(axis=0)] = np.linspace(-2.7, 2.7, len(draws))[:, None]
    low, middle, high = np.nanquantile(
        np.where(np.isfinite(draws), draws, np.nan), [0.25, 0.5, 0.75], axis=0
    )
    return PriorBox(middle, (high - low) / 1.349)


def no_evidence(target: Target, states: int) -> np.ndarray:
    """(row, state) log weights of zero, which favour no state."""
    return np.broadcast_to(0.0, (target.rows, states))


@dataclass(frozen=True)
class Objective:
    """Minus the log posterior or, without `use_prior`, minus the log likelihood.

    Attributes:
        evidence: (row, state) log weights added to the states, which favour some states at each
            row.
        weight: multiplies the log likelihood, to scale a subsample up to all the data.
    """

    target: Target
    box: PriorBox
    use_prior: bool
    evidence: np.ndarray
    weight: float = 1.0
    _known: dict[bytes, tuple[float, np.ndarray]] = field(default_factory=dict, init=False)

    def on(self, target: Target) -> Self:
        """The same objective for another target, with `evidence` reset to zero."""
        return replace(self, target=target, evidence=no_evidence(target, self.evidence.shape[1]))

    def likelihood(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and its gradient, not multiplied by `weight`."""
        if (found := self._known.get(key := point.tobytes())) is None:  # a pass can take seconds
            found = self._known[key] = passes.gradient(self.target, point, self.evidence)
            for old in list(self._known)[:-_CACHED]:
                self._known.pop(old, None)  # another thread may have been first
        return found

    def with_wider_bounds(self, point: np.ndarray, hessian: np.ndarray) -> Self | None:
        """The objective with a wider box, or None unless it limits the estimate or intervals."""
        centre, spread = self.box
        pressed = (not self.use_prior) & (abs(self._soft_bounds(point)[1]) * spread > 0.05)
        needed = np.where(pressed, 3 * spread, 0.0)
        improper = ~np.isfinite(np.asarray(_prior_draws(self.target.for_priors))).any(0)
        if improper.any() and (np.linalg.eigvalsh(hessian) > 0).all():
            needed = np.maximum(needed, improper * 4 * np.sqrt(np.diag(np.linalg.inv(hessian))))
        grown = (needed > 2 * spread) & (spread > 0)
        box = PriorBox(np.where(grown, point, centre), np.where(grown, needed, spread))
        return replace(self, box=box) if grown.any() else None

    def log_likelihood(self, point: np.ndarray) -> float:
        return self.likelihood(point)[0]

    def penalty(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log prior or, without `use_prior`, the soft bounds; with the gradient.

        The soft bounds are a quadratic penalty beyond `BOUND`, which stops the optimiser running
        off along flat directions. The model's own `numpyro.factor` penalties count in either case.
        Outside any frame, a hierarchy of the user's own has the density of its non-centred form.
        """
        if self.use_prior:
            value, slope = _prior(self.target.for_priors, point)
            centred = tuple(each.name for each in self.target.latent if not each.scale)
            if centred and self.target.frame is None:
                more = latent.log_scales(self.target.for_priors, point, centred)
                value, slope = value + more[0], slope + more[1]
            return -float(value), -np.asarray(slope)
        wall, push = self._soft_bounds(point)
        if not self.target.structure.factors:
            return wall, push
        value, slope = _factors(self.target.for_priors, point)
        return wall - float(value), push - np.asarray(slope)

    def _soft_bounds(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        spread = np.where(self.box.spread > 0, self.box.spread, np.inf)
        beyond = (point - self.box.centre) / spread
        beyond -= np.clip(beyond, -BOUND, BOUND)
        return 5 * beyond @ beyond, 10 * beyond / spread

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and gradient. Where either is not finite, the value is infinite."""
        value, slope = self.likelihood(point)
        penalty, push = self.penalty(point)
        total, gradient = penalty - self.weight * value, push - self.weight * slope
        if np.isfinite(total) and total < 1e25 and np.isfinite(gradient).all():
            return total, gradient
        return np.inf, np.zeros_like(point)

    def curvature(self, point: np.ndarray, function: Callable | None = None) -> np.ndarray:
        """The Hessian, of `function` if given, by central differences of the gradient."""
        return differences.hessian(
            lambda x: (function or self)(x)[1], point, 1e-4 * self.box.spread
        )

    def rough_curvature(self, point: np.ndarray) -> np.ndarray:
        """As `curvature`, from half as many passes, which is good enough to precondition."""
        return differences.hessian(lambda x: self(x)[1], point, 1e-5 * self.box.spread, False)

    def scale(self, hessian: np.ndarray, widest: float = 1.0) -> np.ndarray:
        """A square root S of the inverse Hessian, so that S @ S.T is that inverse.

        Its standard deviation in any direction is capped at `widest` prior spreads.
        """
        spread = self.box.spread
        values, vectors = np.linalg.eigh(hessian * np.outer(spread, spread))
        return (
            spread[:, None] * (vectors / np.sqrt(np.maximum(abs(values), widest**-2))) @ vectors.T
        )

    def minimise(
        self, point: np.ndarray, scale: np.ndarray, steps: int, gain: float
    ) -> tuple[np.ndarray, float]:
        """Minimise by L-BFGS, preconditioned by `scale`, until four steps gain less than `gain`.

        Returns the point and its value. Where the model fits very badly, a filter that merges
        mixtures is chaotic and its gradient explodes. A coordinate search, which needs only values,
        then moves the point away.
        """
        if not len(point):
            return point, self(point)[0]
        for _ in range(_ESCAPES):
            point, value = self._lbfgs(point, scale, steps, gain)
            if abs(self(point)[1] @ scale).max() < max(_STEEP, abs(value) / 20):
                break
            if (lower := self._coordinate_search(point)) is point:
                break
            point, value = lower, self(lower)[0]
        return point, value

    def _coordinate_search(self, point: np.ndarray) -> np.ndarray:
        """The best of the points that lie a prior's spread away along one axis, or `point`."""
        moves = np.diag(self.box.spread)[self.box.spread > 0]
        return min([point, *(point + moves), *(point - moves)], key=lambda each: self(each)[0])

    def _lbfgs(
        self, point: np.ndarray, scale: np.ndarray, steps: int, gain: float
    ) -> tuple[np.ndarray, float]:
        values: list[float] = []

        def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self(point + scale @ z)
            if not values:
                values.append(value)
            # The line search backs away from a high value, but gives up at an infinite one.
            return min(value, values[0] + 1e3 * abs(values[0]) + 1e3), slope @ scale

        def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
            values.append(intermediate_result.fun)
            if len(values) > 4 and values[-5] - values[-1] < gain:
                raise StopIteration

        settings = {"maxiter": steps, "maxcor": 40, "ftol": 0.0, "gtol": 0.005}
        found = optimize.minimize(
            scaled,
            0 * point,
            jac=True,
            method="L-BFGS-B",
            options=settings,
            callback=stop_when_level,
        )
        return point + scale @ found.x, float(found.fun)
