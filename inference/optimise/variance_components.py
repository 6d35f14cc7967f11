"""Variance components: the marginal posterior of the random effects' standard deviations.

These "spreads" are fitted with all other parameters integrated out of a quadratic approximation to
the log likelihood, so nothing here passes over the data. The Hessian has one small block for each
group, so the work grows in proportion to the number of groups.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from scipy import optimize, special

from movezoo.inference.effect_layout import Layout, effects_per_spread, spreads_in
from movezoo.inference.optimise.objective import BOUND, PriorBox
from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target

_BATCH = 64  # one compiled shape serves every call
# A spread is in effect zero this many prior standard deviations below its prior's median.
_LOWEST = 12.0
# After a fall of this many nats from a peak, another rise is taken as an artefact of the expansion.
_FALL = 3.0


class Curvature(NamedTuple):
    """The non-zero blocks of a Hessian over shared parameters and independent groups' effects."""

    shared: np.ndarray  # (shared, shared)
    cross: np.ndarray  # (group, effect, shared)
    own: np.ndarray  # (group, effect, effect)

    def dense(self, layout: Layout) -> np.ndarray:
        """The full (free, free) matrix, which is zero for the spreads."""
        shared, spreads, own = layout
        hessian = np.zeros(2 * [shared.size + spreads.size + own.size])
        hessian[np.ix_(shared, shared)] = self.shared
        hessian[own[..., None], shared] = hessian[shared, own[..., None]] = self.cross
        hessian[own[..., None], own[:, None]] = self.own
        return hessian


class Placed(NamedTuple):
    """A whitened point mapped to the flat vector, with the log densities found on the way."""

    point: np.ndarray
    spreads: np.ndarray  # (effect,)
    log_marginal: np.ndarray  # of the spreads, up to a constant; minus infinity if it has no peak
    # Half the log determinant of the shared parameters' covariance, given the spreads.
    log_shared: np.ndarray
    log_own: np.ndarray  # the same for the effects, given the shared parameters too
    log_prior: np.ndarray  # of the spreads, up to a constant


class Expansion(NamedTuple):
    """A quadratic expansion of minus the log density about `point`.

    It leaves out the priors of the effects and the spreads. Given the spreads, the other parameters
    are Gaussian. As a target's `frame`, it whitens them to a standard normal whatever the spreads,
    so that a sampler meets no funnel.
    """

    layout: Layout
    point: np.ndarray
    slope: np.ndarray
    curvature: Curvature

    def __call__(self, target: Target, standard: Array) -> tuple[Array, Array]:
        placed = self.place(target, standard)
        return jnp.asarray(placed.point), jnp.asarray(placed.log_shared + placed.log_own)

    @property
    def unscaled(self) -> np.ndarray:
        """The entries that the frame leaves as they are."""
        return self.layout.spreads

    def points(self, target: Target, standard: np.ndarray) -> np.ndarray:
        """(n, free) whitened points in the usual coordinates."""
        return placed(self, target, standard).point

    def place(self, target: Target, standard: Array) -> Placed:
        """Map a whitened point to the flat vector.

        `standard` holds the spreads as the flat vector does, and standard normal scores elsewhere.
        """
        (shared, free, own), (hessian, cross, blocks) = self.layout, self.curvature
        point = jnp.asarray(self.point).at[free].set(standard[free])
        run = replace(target, frame=None).run(point.at[own].set(0.0))
        spreads, effects = spreads_in(run), point[own]
        normaliser = len(own) * jnp.log(spreads).sum()

        root = jnp.linalg.cholesky(blocks + jnp.diag(spreads**-2))
        slopes = (self.slope[own] + effects / spreads**2)[..., None]
        solved = solve_triangular(root, jnp.concatenate([slopes, cross], axis=-1), lower=True)
        pull, coupling = solved[..., 0], solved[..., 1:]
        rest = hessian - jnp.einsum("gea,geb->ab", coupling, coupling)
        peaked = jnp.isfinite(jnp.linalg.cholesky(lax.stop_gradient(rest))).all()
        top = jnp.linalg.cholesky(jnp.where(peaked, rest, jnp.diag(abs(jnp.diag(hessian)))))
        push = self.slope[shared] - jnp.einsum("gea,ge->a", coupling, pull)
        push = solve_triangular(top, push, lower=True)

        move = solve_triangular(top, standard[shared] - push, lower=True, trans="T")
        moves = (standard[own] - pull - coupling @ move)[..., None]
        moves = solve_triangular(root, moves, lower=True, trans="T")[..., 0]
        log_shared = -jnp.log(jnp.diag(top)).sum()
        log_own = -jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum()
        gain = ((pull**2).sum() + push @ push - ((effects / spreads) ** 2).sum()) / 2
        log_marginal = jnp.where(peaked, gain + log_shared + log_own - normaliser, -jnp.inf)
        point = point.at[shared].add(move).at[own].add(moves)
        found = point, spreads, log_marginal, log_shared, log_own, run.log_prior + normaliser
        return Placed(*found)  # type: ignore[arg-type]


@interpreted
def _batch(expansion: Expansion, target: Target, standard: Array) -> Placed:
    return jax.vmap(lambda each: expansion.place(target, each))(standard)


def placed(expansion: Expansion, target: Target, standard: np.ndarray) -> Placed:
    """`Expansion.place` for (n, free) points."""
    target, count = target.for_priors, len(standard)
    batches = np.resize(standard, (-(-count // _BATCH), _BATCH, standard.shape[1]))
    done = [jax.device_get(_batch(expansion, target, each)) for each in batches]
    return jax.tree.map(lambda *x: np.concatenate(x)[:count], *done)


class Marginal(NamedTuple):
    """The marginal distribution of the spreads under an `Expansion`.

    In its methods, `places` are (n, free spread) values of the spreads' entries in the flat vector.
    `box` is the prior's box for those entries.
    """

    expansion: Expansion
    target: Target
    box: PriorBox
    use_prior: bool

    def at(self, places: np.ndarray, standard: np.ndarray | None = None) -> Placed:
        """Map each of `places`, with the other parameters at scores `standard` or at their mode."""
        zeros = np.zeros((len(places), len(self.expansion.point)))
        standard = zeros if standard is None else standard.copy()
        standard[:, self.expansion.layout.spreads] = places
        return placed(self.expansion, self.target, standard)

    def log_density(self, found: Placed) -> np.ndarray:
        """(n,) the spreads' log marginal posterior, up to a constant.

        Without `use_prior`, the prior is flat in the spreads themselves rather than in their logs,
        which keeps the density integrable near zero.
        """
        each = found.spreads[:, effects_per_spread(self.target.structure.sites).cumsum() - 1]
        measure = found.log_prior if self.use_prior else np.log(each).sum(axis=1)
        return np.nan_to_num(found.log_marginal + measure, nan=-np.inf, neginf=-np.inf)

    def best(self, start: np.ndarray) -> np.ndarray:
        """The marginal mode or, without a prior, the maximum likelihood spreads."""
        if self.use_prior:
            return self._peak(self.log_density, start)
        return self._peak(lambda found: found.log_marginal - found.log_shared, start)

    def _peak(self, height: Callable[[Placed], np.ndarray], start: np.ndarray) -> np.ndarray:
        """Maximise by a grid search in each spread, and then by L-BFGS in all of them.

        The grid is needed because the gradient vanishes as a spread nears zero.
        """
        (centre, width), place = self.box, start.copy()
        low = centre - _LOWEST * width
        high = np.minimum(np.maximum(start, centre) + width, centre + BOUND * width)
        for k in range(len(place)):
            line = _line(place, k, np.linspace(low[k], high[k], _BATCH))
            heights = np.nan_to_num(height(self.at(line)), nan=-1e300, neginf=-1e300)
            fallen = np.r_[heights < np.maximum.accumulate(heights) - _FALL, True].argmax()
            place = line[heights[:fallen].argmax()]
        if not len(place):
            return place
        nudges = 1e-3 * np.vstack([0 * width, np.diag(width), -np.diag(width)])
        top = height(self.at(place[None]))[0]

        def depth(place: np.ndarray) -> tuple[float, np.ndarray]:
            depths = np.nan_to_num(top - height(self.at(place + nudges)), nan=1e6, posinf=1e6)
            up, down = depths[1:].reshape(2, -1)
            return depths[0], (up - down) / (2e-3 * width)

        if not np.isfinite(top):
            return start
        bounds, settings = optimize.Bounds(low, high), {"maxiter": 40, "ftol": 1e-6, "gtol": 1e-3}
        return optimize.minimize(depth, place, jac=True, bounds=bounds, options=settings).x

    def draw(self, start: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, free spread) draws from the marginal, by sampling importance resampling.

        Each spread is proposed from its conditional density at the mode, tabulated on a grid.
        """
        if not len(start):
            return np.empty((count, 0))
        (centre, width), peak = self.box, self._peak(self.log_density, start)
        places, log_proposal = np.empty((count, len(peak))), np.zeros(count)
        for k, unit in enumerate(0.02 * width):
            ends = centre[k] + width[k] * np.array([-_LOWEST - 1, BOUND + 1])
            first, last = np.arcsinh((ends - peak[k]) / unit)
            edges = peak[k] + unit * np.sinh(np.linspace(first, last, 2 * _BATCH + 1))
            heights = self.log_density(self.at(_line(peak, k, (edges[1:] + edges[:-1]) / 2)))
            beyond = np.where(edges[:-1] > peak[k], heights, np.inf)
            heights[beyond > np.minimum.accumulate(beyond) + 0.1] = -np.inf
            if not np.isfinite(heights.max()):
                return np.tile(start, (count, 1))
            # The proposal is flatter than the conditional, to cover the wider marginal.
            chances = special.softmax(0.8 * heights + np.log(np.diff(edges)))
            cells = rng.choice(len(chances), count, p=chances)
            places[:, k] = rng.uniform(edges[cells], edges[cells + 1])
            log_proposal += 0.8 * heights[cells]
        weights = special.softmax(self.log_density(self.at(places)) - log_proposal)
        weights = np.cumsum(weights.clip(max=10 * np.quantile(weights, 0.99)))
        kept = np.searchsorted(weights, weights[-1] * (np.arange(count) + rng.uniform()) / count)
        return places[rng.permutation(kept)]


def _line(place: np.ndarray, k: int, values: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(place)) == k, values[:, None], place)
