"""A short track as one dense Gaussian, with every parameter free to differ from row to row.

It shares no code with movezoo. Each step comes from Van Loan's discretisation of the equations.
"""

import itertools
from functools import cache

import numpy as np
import oracle
from scipy import linalg, special


@cache
def _step(tau, sigma, minutes):
    """On one axis, for (position, velocity, mean velocity): the step's matrix and noise."""
    rates = np.array([[0, 1, 0], [0, -1 / tau, 1 / tau], [0, 0, 0]])
    noise = np.diag([0, (sigma / tau) ** 2, 0])
    both = linalg.expm(np.block([[-rates, noise], [np.zeros((3, 3)), rates.T]]) * minutes)
    forward = both[3:, 3:].T
    return forward[:2], np.linalg.cholesky((forward @ both[:3, 3:])[:2, :2])


def moments(times, tau, sigma, drift, redrawn=()):
    """The mean and covariance of the true positions about the first, east and north in turn.

    The parameters have one entry for each step. The `redrawn` steps start with a new velocity.
    """
    loading = np.array([[0.0], [sigma[0] / np.sqrt(2 * tau[0])]])
    mean, means, rows = np.array([[0.0, 0.0], drift[0]]), [], []
    for step, minutes in enumerate(np.diff(times)):
        if step in redrawn:
            mean = np.array([mean[0], drift[step]])
            loading = linalg.block_diag(loading[0], sigma[step] / np.sqrt(2 * tau[step]))
        forward, noise = _step(tau[step], sigma[step], minutes)
        mean = forward @ np.vstack([mean, drift[step]])
        loading = np.hstack([forward[:, :2] @ loading, noise])
        means.append(mean[0])
        rows.append(np.pad(loading[0], (0, 3 * len(times) - loading.shape[1])))
    return np.ravel(means), np.kron(np.array(rows) @ np.array(rows).T, np.eye(2))


def _noise(errors):
    """Of the fixes about the first, from each one's (2, 2) error."""
    return linalg.block_diag(*errors[1:]) + np.tile(errors[0], (len(errors) - 1,) * 2)


def _log_normal(miss, covariance):
    solved = np.linalg.solve(covariance, miss[:, None])[..., 0]
    return -(np.linalg.slogdet(2 * np.pi * covariance)[1] + solved @ miss) / 2


class Dense:
    """Takes the arguments of `IntegratedOU`. States are those of the steps."""

    def __init__(self, times, tau, sigma, error, velocity="carry", **more):
        self.times, self.carries, rows = times, velocity != "reset", len(times)
        self.redraws = velocity == "redraw"
        self.tau, self.sigma = (np.broadcast_to(x, (rows, np.shape(tau)[-1])) for x in (tau, sigma))
        self.drift = np.broadcast_to(more.get("drift", 0.0), (*self.tau.shape, 2))
        self.errors = np.broadcast_to(error, (rows, 1))[..., None] ** 2 * np.eye(2)
        self.errors += more.get("ellipses", np.zeros((rows, 3)))[:, [[0, 1], [1, 2]]]
        self.wild, self.chances = np.zeros((1, rows)), np.zeros(1)
        if "wild_share" in more:
            self.wild = np.array(list(itertools.product([0, 1], repeat=rows)))
            share = np.broadcast_to(more["wild_share"], (rows, 1)).T
            self.chances = np.log(np.where(self.wild, share, 1 - share)).sum(axis=1)
        added = self.wild * np.broadcast_to(more.get("wild_error", 0.0), (rows, 1)).T ** 2
        self.noises = np.array([_noise(self.errors + a[:, None, None] * np.eye(2)) for a in added])

    def moments(self, states, first=0):
        at = first + 1 + np.arange(len(states)), states
        times = self.times[first : first + len(states) + 1]
        redrawn = 1 + np.flatnonzero(np.diff(states) * self.redraws)
        return moments(times, self.tau[at], self.sigma[at], self.drift[at], redrawn)

    def joint(self, states, xy):
        """The log density of the fixes together with each choice of wild ones."""
        if self.carries:
            mean, covariance = self.moments(states)
            miss = np.ravel(xy[1:] - xy[0]) - mean
            return self.chances + _log_normal(miss, covariance + self.noises)
        total = np.zeros(1)
        for _, a, b in oracle.runs(states):
            mean, covariance = self.moments(states[a:b], a)
            miss = np.ravel(xy[a + 1 : b + 1] - xy[a]) - mean
            total += _log_normal(miss, covariance + _noise(self.errors[a : b + 1]))
        return total

    def log_density(self, states, xy):
        return special.logsumexp(self.joint(states, xy))
