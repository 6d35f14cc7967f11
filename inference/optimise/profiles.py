"""Profile likelihoods and posteriors, which correct the Gaussian for weakly determined parameters.

The parameters are taken least determined first. Each is stepped away from the mode in both
directions, with the later ones optimised at each step, which traces a curve and the density along
it. A draw is the sum of one displacement from each curve. This captures skew, plateaus and curved
ridges in a few dozen passes, and shows where the data do not bound a parameter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import integrate, interpolate, special

from movezoo.inference import passes
from movezoo.inference.estimate import SCORES, Profile
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.optimise import subsampling
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.posterior import circles
from movezoo.inference.progress import announce

# Thresholds on a standard deviation, as a share of the prior's. Below the first a parameter is
# taken to be Gaussian, and above the second it is always profiled.
_TIGHT, _LOOSE = 0.03, 0.35
# The departure from a Gaussian, in nats at two standard deviations, that counts as skew. It moves
# an interval's end by a quarter of a standard deviation.
_MISFIT = 0.5
_DEEPEST, _MOST_NODES = 5.5, 16  # a profile ends after a fall of this many nats, or this many steps
_LIMIT = 1.92  # the fall in log likelihood at the end of a 95% interval
_EXCLUDED = 3.32  # and of a 99% one, used for plateaus since wrongly excluding one is far worse
_FAR, _FARTHER = 3.0, 20.0  # prior spreads beyond the end of a profile


class _Node(NamedTuple):
    z: np.ndarray  # along the axes, from the mode
    rise: float  # of the objective above its value at the mode
    log_likelihood: float


def profile(objective: Objective, mode: np.ndarray, scale: np.ndarray) -> Profile:
    """Profile the objective about `mode`, from the Gaussian with covariance `scale @ scale.T`."""
    spread = objective.box.spread
    order, axes = _loosest_first(scale @ scale.T, spread)
    looseness = axes[order, np.arange(len(order))] / spread[order]
    looseness[circles.angles(objective.target)[order]] = 0.0
    curves, limits = SCORES[:, None] * np.eye(len(axes))[:, None], []
    if not (looseness > (_TIGHT if objective.use_prior else _LOOSE)).any():
        return Profile(mode, axes, curves, np.zeros((0, 4, len(mode))))
    announce("Profiling the weakly determined parameters")
    walker = _Profiler(objective, mode, axes, 1 / looseness.clip(1e-12))
    bent = [
        axis
        for axis, loose in enumerate(looseness)
        if loose > _LOOSE or (objective.use_prior and loose > _TIGHT and walker.is_skewed(axis))
    ]
    walks = thread_map(lambda job: walker.walk(*job), [(k, s) for k in bent for s in (-1, 1)])
    known = _with_own_priors(objective)
    for axis, down, up in zip(bent, walks[::2], walks[1::2], strict=True):
        nodes = [*down[:0:-1], *up]
        if len(down) > 1 and len(up) > 1:
            curves[axis] = _curve(nodes, axis, objective.use_prior)
        if not known[order[axis]]:
            limits += walker.open_end(nodes, axis, order[axis])
    return Profile(mode, axes, curves, np.reshape(limits, (len(limits), 4, len(mode))))


def _loosest_first(covariance: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pivoted Cholesky factor, whose column k moves entry `order[k]` and no earlier one."""
    rest, order, axes = covariance.copy(), list[int](), np.zeros_like(covariance)
    for axis in range(len(rest)):
        shares = np.diag(rest) / spread**2
        shares[order] = -np.inf
        entry = int(shares.argmax())
        axes[:, axis] = rest[entry] / np.sqrt(max(rest[entry, entry], 1e-300))
        axes[order, axis] = 0.0
        rest -= np.outer(axes[:, axis], axes[:, axis])
        order.append(entry)
    return np.array(order), axes


def _with_own_priors(objective: Objective) -> np.ndarray:
    """(free,) whether each entry has a prior from the user, which bounds it whatever the data."""
    target, found = objective.target, np.zeros(len(objective.box.spread), bool)
    for name, site in target.structure.sites.items():
        if site.free and name in target.priors:
            found[site.free] = objective.use_prior
    return found


@dataclass
class _Profiler:
    """Traces profiles along `axes` from the mode. `spreads` is the prior's spread on each axis."""

    objective: Objective
    mode: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray

    def __post_init__(self) -> None:
        self.least = self.objective(self.mode)[0]
        self.start = _Node(0 * self.mode, 0.0, self.objective.log_likelihood(self.mode))

    def node(self, z: np.ndarray) -> _Node:
        point = self.mode + self.axes @ z
        likelihood = passes.value(self.objective.target, point)
        rise = self.objective.penalty(point)[0] - likelihood - self.least
        return _Node(z, rise, likelihood) if np.isfinite(rise) else _Node(z, np.inf, -np.inf)

    def is_skewed(self, axis: int) -> bool:
        """Whether the objective departs from a quadratic at two standard deviations either side."""
        sides = np.outer([-2.0, 2.0], np.eye(len(self.mode))[axis])
        return any(abs(node.rise - 2) > _MISFIT for node in thread_map(self.node, sides))

    def best(self, guess: np.ndarray, axis: int) -> _Node:
        """The node that optimises the axes after `axis`, with the others held as in `guess`."""
        held = guess[: axis + 1]

        def height(later: np.ndarray) -> tuple[float, np.ndarray]:
            z = np.r_[held, later]
            value, slope = self.objective(self.mode + self.axes @ z)
            return value, (slope @ self.axes)[axis + 1 :]

        later = guess[axis + 1 :]
        if len(later):
            longest = self.spreads[axis + 1 :]
            later = subsampling.quasi_newton(height, later, np.eye(len(later)), 0.05, 8, longest)
        return self.node(np.r_[held, later])

    def walk(self, axis: int, side: int) -> list[_Node]:
        """The profile's nodes from the mode outwards, about one standard normal score apart."""
        longest = self.spreads[axis] * (0.6 if self.objective.use_prior else 1.0)
        nodes, heading, step = [self.start], side * np.eye(len(self.mode))[axis], min(1.2, longest)
        for _ in range(_MOST_NODES):
            last = nodes[-1]
            node = self.best(last.z + step * heading, axis)
            climbed = np.sqrt(2 * max(node.rise, 0)) - np.sqrt(2 * max(last.rise, 0))
            if climbed > 2.2:
                step /= 2.5
                continue
            nodes.append(node)
            if node.rise > _DEEPEST:
                break
            heading = (node.z - last.z) / step
            step = min(step * np.clip(1.2 / max(climbed, 0.1), 0.6, 2.0), longest)
        return nodes

    def open_end(self, nodes: list[_Node], axis: int, entry: int) -> list[np.ndarray]:
        """A list of one row of `Profile.limits` if the likelihood falls on one side only, or []."""
        peak = max(node.log_likelihood for node in nodes)
        nodes = nodes if nodes[-1].log_likelihood > nodes[0].log_likelihood else nodes[::-1]
        floor, plateau = peak - _LIMIT, peak - _EXCLUDED
        if len(nodes) < 3 or nodes[0].log_likelihood > floor or nodes[-1].log_likelihood < plateau:
            return []
        end, heading = nodes[-1].z, nodes[-1].z - nodes[-2].z
        heading = heading * self.spreads[axis] / abs(heading[axis])
        far = self.best(end + _FAR * heading, axis)
        if far.log_likelihood < plateau:
            return []
        inside = next(k for k, node in enumerate(nodes) if node.log_likelihood > floor)
        out, within = nodes[inside - 1], nodes[inside]
        share = (within.log_likelihood - floor) / (within.log_likelihood - out.log_likelihood)
        # Another parameter is unbounded too only if the likelihood falls when it is left behind.
        pace = self.axes @ (far.z - end) / _FAR
        pace = np.where(abs(pace) > 0.1 * self.objective.box.spread, pace, 0.0)
        for other in np.setdiff1d(np.flatnonzero(pace), entry):
            behind = self.mode + self.axes @ far.z
            behind[other] -= _FAR * pace[other]
            if passes.value(self.objective.target, behind) > far.log_likelihood - _LIMIT:
                pace[other] = 0.0
        bound, last = self.mode + [within.z + share * (out.z - within.z), end] @ self.axes.T
        return [np.array([bound, last, last + _FARTHER * pace, last + 2 * _FARTHER * pace])]


def _curve(nodes: list[_Node], axis: int, posterior: bool) -> np.ndarray:
    """(score, axis) where each standard normal score lies on the curve through the nodes.

    For a posterior, the scores are mapped to quantiles of the normalised profile. A likelihood
    cannot be normalised, so its scores are the signed square roots of the deviance, and their 95%
    interval is the profile likelihood interval.
    """
    z, rise = np.array([node.z for node in nodes]), np.array([node.rise for node in nodes])
    along, lowest = z[:, axis], rise.argmin()
    root = np.sign(along - along[lowest]) * np.sqrt(2 * (rise - rise[lowest]))
    # Beyond the last nodes, the tails are Gaussian and the curve is straight.
    slopes = (np.diff(root) / np.diff(along))[[0, -1]].clip(2 / np.ptp(along))
    ends = along[[0, -1]] + [-4, 4] / slopes
    along, root = np.r_[ends[0], along, ends[1]], np.r_[root[0] - 4, root, root[-1] + 4]
    grid = np.interp(np.linspace(0, len(along) - 1, 600), np.arange(len(along)), along)
    roots = interpolate.PchipInterpolator(along, root)(grid)
    if posterior:
        mass = integrate.cumulative_trapezoid(np.exp(-(roots**2) / 2), grid, initial=0)
        places = np.interp(special.ndtr(SCORES), mass / mass[-1], grid)
    else:
        outward = (
            np.maximum.accumulate(roots.clip(0))
            + np.minimum.accumulate(roots.clip(max=0)[::-1])[::-1]
        )
        places = np.interp(SCORES, outward, grid)
    spline = interpolate.CubicSpline(z[:, axis], z, bc_type="natural")
    inside = places.clip(z[0, axis], z[-1, axis])
    return spline(inside) + (places - inside)[:, None] * spline(inside, 1)
