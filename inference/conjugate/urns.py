"""Collapsed (Rao-Blackwellised) particles, which hold counts in place of conjugate parameters.

A particle keeps the flat vector and the states' weights of the draw that it came from. Its
transition probabilities, both levels of its process over lengths, and its means and covariances are
integrated out, and predict the next row as Polya urns do.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import gammaln

from movezoo.inference.conjugate import sweeps
from movezoo.inference.conjugate.bouts import Bouts
from movezoo.inference.conjugate.sweeps import StateDraw
from movezoo.inference.target import Target
from movezoo.models.parts.conjugate.base import dirichlet, pick
from movezoo.models.parts.conjugate.dirichlet_process import HierarchicalDirichlet
from movezoo.models.parts.conjugate.normal_wishart import Hyperparameters, NormalInverseWishart


@dataclass
class CollapsedParticles:
    """A set of particles. Every array's first axis is the particle, which the shapes below omit.

    A Markov chain has one bout length, which is unused.
    """

    state: np.ndarray
    age: np.ndarray  # rows so far in the current bout; 0 before the data
    opening: np.ndarray  # (state,)
    switches: np.ndarray  # (state, state) prior pseudo-counts plus counts
    lengths: np.ndarray  # (state, length) counts of finished bouts, or parametric probabilities
    own: np.ndarray  # (state,) concentrations about `served`, or 0 if lengths are parametric
    served: np.ndarray  # (length,) prior plus table counts of the Chinese restaurant franchise
    overrun: np.ndarray
    hazard: np.ndarray  # (length,) of the current bout
    strength: np.ndarray  # (state,) this and the next two are as in `Hyperparameters`
    freedom: np.ndarray
    mean: np.ndarray
    inverse: np.ndarray  # of the scatter
    peak: np.ndarray  # the log of the predictive density at the mean

    @classmethod
    def after(cls, target: Target, draws: list[StateDraw], rng: np.random.Generator) -> Self:
        """One particle for each draw, conditioned on the target's scored rows."""
        urns = cls(*map(np.array, zip(*(_counts(target, x, rng) for x in draws), strict=True)))
        urns._forecast(np.arange(len(draws)))
        return urns

    def take(self, particles: np.ndarray) -> Self:
        return type(self)(*(getattr(self, each.name)[particles] for each in fields(self)))

    @property
    def markov(self) -> bool:
        return self.lengths.shape[-1] == 1

    def ways(self, value: np.ndarray, opens: bool) -> np.ndarray:
        """(particle, state) the joint log density of each next state and the observation."""
        each = np.arange(len(self.state))
        chances = self.opening if opens else dirichlet(self.switches[each, self.state], None)
        if not (opens or self.markov):
            leave = self.hazard[each, np.minimum(self.age, self.hazard.shape[1]) - 1]
            chances *= leave[:, None]
            chances[each, self.state] = 1 - leave
        miss, freedom, peak = value - self.mean, self.freedom, self.peak
        if (missing := np.isnan(value)).any():  # the marginal of Student's t is Student's t
            miss, precision = _conditional_mean(miss, self.inverse, missing)
            freedom = freedom - missing.sum()
            peak = peak - _log_peak(self.strength, self.freedom, len(value))
            peak += _log_peak(self.strength, freedom, (~missing).sum())
            peak -= np.linalg.slogdet(precision)[1] / 2
        distance = np.einsum("nka,nkab,nkb->nk", miss, self.inverse, miss)
        spread = np.log1p(distance * self.strength / (self.strength + 1))
        return np.log(chances.clip(1e-300)) + peak - (freedom + 1) * spread / 2

    def absorb(
        self, new: np.ndarray, value: np.ndarray, opens: bool, rng: np.random.Generator
    ) -> None:
        """Move each particle to its `new` state, and update its counts with the observation.

        A missing value is drawn given the rest of its row, as in sequential imputation.
        """
        each = np.arange(len(new))
        ended = each if opens else np.flatnonzero(new != self.state)
        if opens:
            self.close(rng)
        else:
            counted = each if self.markov else ended
            self.switches[counted, self.state[counted], new[counted]] += 1
            self._seat(ended, self.age[ended], rng)
        self.state, self.age[ended] = new, 0
        self.age += 1
        self._forecast(ended)
        if (missing := np.isnan(value)).all():
            return

        at = each, new
        miss, strength, freedom = value - self.mean[at], self.strength[at], self.freedom[at]
        if missing.any():
            miss, precision = _conditional_mean(miss, self.inverse[at], missing)
            size = 1 + 1 / strength + np.vecdot(np.matvec(self.inverse[at], miss), miss)
            size /= rng.chisquare(freedom + 1 - missing.sum())
            root = np.linalg.cholesky(size[:, None, None] * np.linalg.inv(precision))
            miss[:, missing] += np.matvec(root, rng.normal(size=root.shape[:2]))
        pull, share = np.matvec(self.inverse[at], miss), strength / (strength + 1)
        growth = 1 + share * np.vecdot(pull, miss)
        self.inverse[at] -= (share / growth)[:, None, None] * pull[:, None] * pull[..., None]
        self.mean[at] += miss / (strength + 1)[:, None]
        before = _log_peak(strength, freedom, len(value))
        self.peak[at] += (
            _log_peak(strength + 1, freedom + 1, len(value)) - before - np.log(growth) / 2
        )
        self.strength[at], self.freedom[at] = strength + 1, freedom + 1

    def close(self, rng: np.random.Generator) -> None:
        """End the current bouts, which are censored, at lengths drawn from their predictives."""
        going, width = np.flatnonzero(self.age), self.lengths.shape[-1]
        possible = 1 + np.arange(width) >= np.minimum(self.age[going], width)[:, None]
        self._seat(going, 1 + pick(self._chances(going) * possible, rng), rng)

    def _chances(self, which: np.ndarray) -> np.ndarray:
        at = which, self.state[which]
        return self.lengths[at] + self.own[at][:, None] * dirichlet(self.served[which], None)

    def _forecast(self, which: np.ndarray) -> None:
        chances = self._chances(which)
        self.hazard[which] = chances / np.cumsum(chances[:, ::-1], axis=1)[:, ::-1]
        self.hazard[which, -1] = 1 / (1 + self.overrun[which])

    def _seat(self, which: np.ndarray, length: np.ndarray, rng: np.random.Generator) -> None:
        """Count finished bouts of these lengths in the Chinese restaurant franchise."""
        if not self.own.any():
            return
        state, length = self.state[which], np.minimum(length, self.lengths.shape[-1]) - 1
        new = self.own[which, state] * self.served[which, length] / self.served[which].sum(axis=1)
        self.served[which, length] += (
            rng.random(len(new)) * (new + self.lengths[which, state, length]) < new
        )
        self.lengths[which, state, length] += 1

    def drawn_lengths(self, particle: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the HDP over lengths from one particle's counts. Call `close` first."""
        weights = dirichlet(self.served[particle], rng)
        rows = dirichlet(self.lengths[particle] + self.own[particle][:, None] * weights, rng)
        return np.vstack([weights, rows])

    def drawn_gaussians(
        self, particle: int, part: NormalInverseWishart, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the states' means and covariances from one particle's posterior."""
        mean, scatter = self.mean[particle] - part.centre, np.linalg.inv(self.inverse[particle])
        own = Hyperparameters(self.strength[particle], self.freedom[particle], mean, scatter)
        return part.drawn(own, rng)


def _conditional_mean(
    miss: np.ndarray, inverse: np.ndarray, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`miss` with its missing columns regressed on the others, and their block of `inverse`."""
    miss, precision = np.where(missing, 0.0, miss), inverse[..., missing, :][..., missing]
    pull = np.matvec(inverse, miss)[..., missing, None]
    miss[..., missing] = -np.linalg.solve(precision, pull)[..., 0]
    return miss, precision


def _log_peak(strength: np.ndarray, freedom: np.ndarray, columns: int) -> np.ndarray:
    """The log of Student's density at its mean, were the scatter's determinant 1."""
    gammas = gammaln((freedom + 1) / 2) - gammaln((freedom + 1 - columns) / 2)
    return gammas - columns * np.log(np.pi * (strength + 1) / strength) / 2


def _counts(target: Target, seen: StateDraw, rng: np.random.Generator) -> tuple:
    """The fields of one particle."""
    priors, values = seen.priors, seen.position.values
    bouts, name = (
        Bouts.of(seen.states, target.data.clock),
        priors.named(HierarchicalDirichlet, lengths=True),
    )
    state, age = (bouts.state[-1], bouts.seen[-1]) if bouts.state.size else (0, 0)
    if name:
        bouts = bouts.completed(values[name][1:], rng)
    tally = sweeps.tallied(target, bouts, seen)
    lengths = np.ones_like(tally.lengths) if priors.lengths is None else priors.lengths
    own, served = np.zeros(len(lengths)), np.ones(lengths.shape[1])
    if name:
        part, lengths = priors.parts[name], tally.lengths
        under_way = bouts.state[-1:], bouts.length[-1:].clip(1, len(served)) - 1
        lengths[under_way] -= 1
        tables = part.tables(lengths, values[name][0], rng)[0]
        own, served = part.own, part.shared * part.base + tables.sum(axis=0)

    opening = values[switches := priors.named(HierarchicalDirichlet)][0]
    emission = priors.parts[gaussians := priors.named(NormalInverseWishart)]
    moments = emission.summary(tally, values[gaussians], rng)
    strength, freedom, mean, scatter = emission.hyperparameters(moments)
    peak = _log_peak(strength, freedom, mean.shape[1]) - np.linalg.slogdet(scatter)[1] / 2
    return (
        *(state, age, opening, priors.parts[switches].about(opening) + tally.switches),
        *(lengths, own, served, priors.overrun or 0.0, 0 * served),
        *(strength, freedom, emission.centre + mean, np.linalg.inv(scatter), peak),
    )
