"""Random effects integrated out by the Laplace approximation, for pooled models.

The joint mode of the effects and their standard deviations ("spreads") is useless, since it has a
spread of zero. So three steps alternate: the log likelihood is expanded to second order about the
effects' mode, the spreads are fitted to the expansion's marginal likelihood, and the mode is found
again. The number of passes over the data does not grow with the number of groups.
"""

from dataclasses import replace

import numpy as np
from jax import Array
from scipy import stats

from movezoo.inference import cutoffs
from movezoo.inference.effect_layout import Layout, effects_per_spread, spreads_in, steps_in_groups
from movezoo.inference.estimate import CHAINS, DRAWS, Estimate
from movezoo.inference.execution.windows import MANY
from movezoo.inference.optimise import differences, subsampling
from movezoo.inference.optimise.objective import BOUND, Objective, PriorBox, prior_box
from movezoo.inference.optimise.variance_components import Curvature, Expansion, Marginal
from movezoo.inference.posterior import relabelling
from movezoo.inference.programs.program import interpreted
from movezoo.inference.progress import announce
from movezoo.inference.target import Target

_TOLERANCE = 0.005  # nats: converged once a Newton step predicts a smaller gain than this
_ROUNDS = 12
# How far the mode may move, in standard deviations, from where the Hessian was computed: for small
# data, and for large.
_SETTLED = 0.1, 0.5
_PROBE = 1e-3  # standard deviations: the step with which the Hessian is checked
# The relative error allowed in a Hessian that is kept after a longer move, for small data and for
# large. The intervals err by half as much.
_MISFIT = 0.1, 0.2


def integrated(
    objective: Objective,
    sample: Objective | None,
    layout: Layout,
    point: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Estimate, cutoffs.Check]:
    """Fit a pooled model, starting from a `point` whose random effects are zero.

    The objective's box holds the effects and spreads fixed, and `sample` is its weighted subsample,
    if the data are large. Returns the estimate and the check of the cut-offs.
    """
    fit = _Fit(objective, sample, layout, point)
    converged = fit.settle(rng)

    def refit(finer: Target, _: np.ndarray) -> np.ndarray:
        nonlocal converged
        announce("Optimising again with higher cut-offs")  # which hardly changes the curvature
        fit.objective = fit.objective.on(finer)
        converged &= fit.climb()
        return fit.point

    announce("Checking the filter's cut-offs")
    *_, check = cutoffs.refine(fit.objective.target, fit.point, refit)
    return fit.estimate(converged, rng), check


def effects_alone(
    objective: Objective, layout: Layout, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """Estimate the random effects when all else is fixed. Also returns (group,) `_Fit.costs`."""
    fit = _Fit(objective, None, layout, objective.box.centre)
    return fit.estimate(fit.settle(rng), rng), fit.costs()


def _typical(curvature: Curvature, steps: np.ndarray) -> Curvature:
    """Replace each group's blocks of the Hessian by the average, scaled by its number of steps.

    This is a safe first guess where a group's own blocks are poor, or absent from the subsample.
    """
    shares = (steps / steps.sum())[:, None, None]
    return Curvature(curvature.shared, *(shares * part.sum(axis=0) for part in curvature[1:]))


def _root(covariance: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a covariance in which fixed entries have zero variance."""
    held = np.diag(np.diag(covariance) == 0)
    return np.linalg.cholesky(covariance + held) - held


@interpreted
def _spreads(target: Target, point: Array) -> Array:
    return spreads_in(target.run(point))


class _Fit:
    """The state of the optimisation of a pooled model.

    Attributes:
        box: the prior's box for the free spreads.
        tilt: the gradient of half the log determinant of the effects' precision. Adding it to the
            objective makes the shared parameters' mode that of their marginal, and moves the
            effects from their modes to their means.
        curvature: the Hessian of minus the log likelihood.
    """

    def __init__(
        self, objective: Objective, sample: Objective | None, layout: Layout, point: np.ndarray
    ) -> None:
        announce("Estimating each individual's values")
        self.objective, self.layout, self.point, self.tilt = objective, layout, point, 0 * point
        self.box = PriorBox(*(each[layout.spreads] for each in prior_box(objective.target)))
        steps = steps_in_groups(objective.target)
        self.curvature = _typical(self.measured(sample or objective), steps)

    def settle(self, rng: np.random.Generator) -> bool:
        """Alternate expansion and optimisation. Returns whether the two agree at the end."""
        (shared, _, own), large = self.layout, self.objective.target.rows > MANY
        self.climb(near=0.02 * len(self.point), turns=2)
        for number in range(_ROUNDS):
            announce(f"Integrating the individual effects out, round {number + 1}")
            self.point = before = relabelling.in_order(self.objective, self.point)
            self.curvature = self.measured(self.objective)
            self.tilt, self.expanded_at = self.skew(), before
            level = self.climb()
            moves = (self.point - before) ** 2 / np.diag(self.covariance()).clip(1e-100)
            moved = float(np.sqrt(moves[shared].max(initial=moves[own].mean())))
            if wider := self.with_wider_bounds():
                self.objective = wider
            elif level and (moved < _SETTLED[large] or self.holds(rng)):
                return True
        return level and moved < _SETTLED[1]

    def holds(self, rng: np.random.Generator) -> bool:
        """Whether the stored Hessian, with the effects' prior, is still accurate at this point.

        One pass along a random direction tests every direction at once, whereas computing the
        Hessian again takes a pass for each.
        """
        own, root = self.layout.own, _root(self.covariance())
        step = _PROBE * root @ rng.choice([-1.0, 1.0], len(self.point))
        change = self.likelihood(self.point)[1] - self.likelihood(self.point + step)[1]
        now, before = self.spreads(self.point), self.spreads(self.expanded_at)
        change[own] += (now**-2.0 - before**-2.0) * step[own]
        misfit = (change - self.curvature.dense(self.layout) @ step) @ root / _PROBE
        return bool(abs(misfit).max() < _MISFIT[self.objective.target.rows > MANY])

    def spreads(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(_spreads(self.objective.target.for_priors, point))

    def _without(self, point: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        point = point.copy()
        for index in indices:
            point[index] = self.objective.box.centre[index]
        return point

    def likelihood(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and gradient. The spreads are reset so that the cache is reused."""
        return self.objective.likelihood(self._without(point, self.layout.spreads))

    def _bare(self, point: np.ndarray) -> np.ndarray:
        return self._without(point, self.layout.spreads, self.layout.own)

    def _outer(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log density and its gradient, without the priors of the effects and spreads.

        It includes the `tilt`, and is the function that `Expansion` approximates.
        """
        (value, slope), shared = self.likelihood(point), self.layout.shared
        penalty, push = self.objective.penalty(self._bare(point))
        slope = self.tilt - slope
        slope[shared] += push[shared]
        return penalty - value + self.tilt @ point, slope

    def _widths(self) -> np.ndarray:
        """(free,) each entry's prior scale, which is 0 for the spreads."""
        widths = self.objective.box.spread.copy()
        widths[self.layout.own] = self.spreads(self._bare(self.point))
        return widths

    def measured(self, objective: Objective) -> Curvature:
        """The Hessian of minus the log likelihood, by forward differences of the gradient.

        It takes one pass for each shared parameter, and one for each kind of effect. The likelihood
        is flat where a population mean moves one way and every effect the other, so the steps are
        tiny, to keep that direction flat in the result.
        """
        (shared, spreads, own), widths = self.layout, 1e-6 * self._widths()
        point, index = self._without(self.point, spreads), np.arange(len(self.point))
        nudges = np.array([widths * np.isin(index, some) for some in (*shared, *own.T)])
        changes = -differences.forward(lambda x: objective.likelihood(x)[1], point, nudges)
        sizes = np.max(nudges, axis=1, keepdims=True)
        rows = np.nan_to_num(objective.weight * changes / sizes, posinf=0, neginf=0)
        top, blocks = rows[: len(shared), shared], rows[len(shared) :, own].swapaxes(0, 1)
        cross = np.moveaxis(rows[: len(shared), own], 0, -1)
        return Curvature((top + top.T) / 2, cross, (blocks + blocks.mT) / 2)

    def _blocks(self) -> np.ndarray:
        """The groups' blocks of the Hessian, with negative eigenvalues set to zero.

        With a large enough spread, a negative eigenvalue would make the density unbounded.
        """
        widths = self._widths()[self.layout.own[0]]
        values, vectors = np.linalg.eigh(self.curvature.own * np.outer(widths, widths))
        return (vectors * values.clip(0)[:, None]) @ vectors.mT / np.outer(widths, widths)

    def _precisions(self) -> np.ndarray:
        """(group, effect, effect) the effects' posterior precision, given the shared parameters."""
        return self._blocks() + np.diag(self.spreads(self.point) ** -2.0)

    def skew(self) -> np.ndarray:
        """Estimate `tilt` from the gradient one standard deviation either side of the effects."""
        own, point = self.layout.own, self.point
        axes = np.linalg.cholesky(np.linalg.inv(self._precisions()))
        nudges = np.zeros((own.shape[1], len(point)))
        nudges[:, own] = np.moveaxis(axes, -1, 0)
        steps = np.vstack([nudges, -nudges])
        changes = differences.forward(lambda x: self.likelihood(x)[1], point, steps)
        return np.nan_to_num(-changes.sum(axis=0) / 2, posinf=0, neginf=0)

    def _prior_curvature(self) -> np.ndarray:
        objective, shared = self.objective, self.layout.shared
        return objective.curvature(self._bare(self.point), objective.penalty)[
            np.ix_(shared, shared)
        ]

    def _posterior(self) -> tuple[Curvature, bool]:
        """The posterior's Hessian, forced to be positive definite, and whether it nearly was.

        It includes the shared parameters' prior, but not the effects'.
        """
        (top, cross, _), widths = self.curvature, self.objective.box.spread[self.layout.shared]
        top, units = top + self._prior_curvature(), np.outer(widths, widths)
        rest = top - (cross.mT @ np.linalg.solve(self._precisions(), cross)).sum(axis=0)
        values, vectors = np.linalg.eigh(rest * units)
        lift = np.maximum(abs(values), (BOUND / 2) ** -2) - values
        top = top + (vectors * lift) @ vectors.T / units
        return Curvature(top, cross, self._blocks()), bool((values > -0.5).all())

    def covariance(self) -> np.ndarray:
        """(free, free) the posterior covariance, given the spreads."""
        hessian = self._posterior()[0]._replace(own=self._precisions()).dense(self.layout)
        held = np.diag(np.isin(np.arange(len(hessian)), self.layout.spreads))
        return np.linalg.inv(hessian + held) - held

    def with_wider_bounds(self) -> Objective | None:
        held = self.objective.box.spread == 0
        covariance = np.where(held | held[:, None], np.diag(held), self.covariance())
        return self.objective.with_wider_bounds(self._bare(self.point), np.linalg.inv(covariance))

    def marginal(self) -> Marginal:
        slope, objective = self._outer(self.point)[1], self.objective
        expansion = Expansion(self.layout, self.point, slope, self._posterior()[0])
        return Marginal(expansion, objective.target, self.box, objective.use_prior)

    def climb(self, near: float = _TOLERANCE, turns: int = 4) -> bool:
        """Optimise the spreads and the other parameters in turn. Returns whether both converged."""
        own, spreads = self.layout.own, self.layout.spreads

        def joint(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self._outer(point)
            value += (precision * point[own] ** 2).sum() / 2
            slope[own] += precision * point[own]
            finite = np.isfinite(value) and np.isfinite(slope).all()
            return (value, slope) if finite else (np.inf, 0 * point)

        for _ in range(turns):
            start = self.point.copy()
            start[spreads] = self.marginal().best(start[spreads])
            self.point, precision = start, self.spreads(start) ** -2.0
            inverse, slope = self.covariance(), joint(start)[1]
            if slope @ inverse @ slope / 2 < near:
                return bool(np.isfinite(joint(start)[0]))
            longest = np.where(self._widths() > 0, 2 * self._widths(), np.inf)
            self.point = subsampling.quasi_newton(joint, start, inverse, near, 12, longest)
        return False

    def estimate(self, converged: bool, rng: np.random.Generator) -> Estimate:
        """Draw the spreads from their marginal, which is skewed near zero, and then the rest."""
        if self.objective.target.rows <= MANY:  # the last climb may have moved far
            self.curvature = self.measured(self.objective)
        (shared, free, _), objective, marginal = self.layout, self.objective, self.marginal()
        noise = rng.normal(size=(CHAINS * DRAWS, len(self.point)))
        noise[:, free] = 0.0
        places = marginal.draw(self.point[free], len(noise), rng)
        drawn, spreads = marginal.at(places, noise), self.spreads(self.point)
        log_q = marginal.log_density(drawn) - drawn.log_shared - drawn.log_own
        log_q -= (noise**2).sum(axis=1) / 2

        from_data = self.curvature.dense(self.layout)
        top = np.diag(objective.box.spread[shared] ** -2.0)
        top = self._prior_curvature() if objective.use_prior else top
        from_prior = Curvature(top, 0.0, np.diag(spreads**-2.0)).dense(self.layout)  # type: ignore[arg-type]
        share, precision = self._prior_shares(drawn.spreads), 1 / places.var(axis=0).clip(1e-12)
        from_data[free, free], from_prior[free, free] = (1 - share) * precision, share * precision

        record = {"effective_parameters": float((self.covariance() * from_data).sum()) + len(free)}
        record["marginal_log_likelihood"] = self.likelihood(self.point)[0] - self.costs().sum()
        return Estimate(
            objective.target,
            self.point,
            drawn.point.reshape(CHAINS, DRAWS, -1),
            from_data,
            from_prior,
            converged and self._posterior()[1] and bool(np.isfinite(log_q).all()),
            record=record,
            stats={"log_q": log_q.reshape(CHAINS, DRAWS)},
            frame=marginal.expansion,
        )

    def costs(self) -> np.ndarray:
        """(group,) the fall in each group's log likelihood when its effects are integrated out."""
        spreads, effects = self.spreads(self.point), self.point[self.layout.own]
        volumes = np.linalg.slogdet(self._precisions() * np.outer(spreads, spreads))[1]
        return (((effects / spreads) ** 2).sum(axis=1) + volumes) / 2

    def _prior_shares(self, drawn: np.ndarray) -> np.ndarray:
        """Each free spread's ratio of posterior to prior variance, from quartiles, given skew."""
        quartiles = np.tile(self.point, (2, 1))
        quartiles[:, self.layout.spreads] = stats.norm(*self.box).ppf([[0.25], [0.75]])
        low, high = map(self.spreads, quartiles)
        distinct = effects_per_spread(self.objective.target.structure.sites).cumsum() - 1
        free = distinct[(high != low)[distinct]]
        return ((stats.iqr(drawn, axis=0)[free] / (high - low)[free]) ** 2).clip(max=1.0)


def whitened(start: Estimate) -> Estimate:
    """Reparameterise an estimate by its `frame`, so that all but any spreads are standard normal.

    Samplers then meet no funnel. An estimate with no frame is returned unchanged.
    """
    if start.frame is None:
        return start
    free = np.isin(np.arange(len(start.point)), start.frame.unscaled)
    draws = np.where(free, start.draws, np.random.default_rng(0).normal(size=start.draws.shape))
    target = replace(start.target, frame=start.frame)
    return replace(start, target=target, point=free * start.point, draws=draws)


def unwhitened(estimate: Estimate) -> Estimate:
    """Undo `whitened`."""
    if (frame := estimate.target.frame) is None:
        return estimate
    target = replace(estimate.target, frame=None)

    def back(points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[-1])
        return frame.points(target, flat).reshape(points.shape)

    path = estimate.path and (back(estimate.path[0]), estimate.path[1])
    point, draws = back(estimate.point), back(estimate.draws)
    return replace(estimate, target=target, point=point, draws=draws, path=path)
