"""Brute-force answers that share no code with movezoo: SciPy, dense Gaussians, enumeration."""

import itertools
from functools import cache

import numpy as np
from scipy import integrate, linalg, special, stats


def runs(states):
    """(state, first step, one past the last step) for each run of a sequence of steps."""
    edges = [0, *(np.flatnonzero(np.diff(states)) + 1), len(states)]
    return [(states[a], a, b) for a, b in itertools.pairwise(edges)]


def equilibrium(matrix):
    values, vectors = np.linalg.eig(matrix.T)
    vector = np.real(vectors[:, np.argmax(np.real(values))])
    return vector / vector.sum()


def scipy_survival(dwells, shortest=0.0):
    """(whole, under way, mean) for frozen SciPy distributions, one for each state."""
    mean = np.array([d.mean() + shortest for d in dwells])

    @cache
    def whole(state, age):
        return dwells[state].sf(age - shortest)

    @cache
    def under_way(state, age):
        tail = integrate.quad(dwells[state].sf, max(age - shortest, 0), np.inf, epsabs=0)[0]
        return (tail + max(shortest - age, 0)) / mean[state]

    return whole, under_way, mean


def semi_markov_prior(survival, transition):
    """The log probability of the states of the steps between `times`."""
    whole, under_way, mean = survival
    initial = equilibrium(transition) * mean
    initial /= initial.sum()

    def prior(states, times):
        middle = (times[:-1] + times[1:]) / 2
        chance = initial[states[0]]
        for state, first, end in runs(states):
            lasts = under_way if first == 0 else whole
            held = 1.0 if end - first == 1 else lasts(state, middle[end - 1] - times[first])
            if end < len(states):
                held -= lasts(state, middle[end] - times[first])
                held *= transition[state, states[end]]
            chance *= held
        return np.log(chance) if chance > 0 else -np.inf

    return prior


def markov_prior(generator):
    def prior(states, times):
        gaps = np.diff((times[:-1] + times[1:]) / 2)
        moves = [
            linalg.expm(generator * gap)[a, b]
            for gap, a, b in zip(gaps, states, states[1:], strict=False)
        ]
        return np.log(equilibrium(linalg.expm(generator))[states[0]]) + np.log(moves).sum()

    return prior


def discrete_prior(matrix):
    initial = equilibrium(matrix)
    return lambda states, _: np.log(initial[states[0]] * matrix[states[:-1], states[1:]].prod())


def gaussian_moves(covariance, xy, error):
    """The density of positions about the first, all of them in error, the first included."""
    noisy = covariance + error**2 * (np.eye(len(covariance)) + 1)
    return stats.multivariate_normal(cov=noisy).logpdf((xy[1:] - xy[0]).T).sum()


def segment_covariance(times, tau, sigma):
    """Equation 5.24 of the thesis."""
    s, t = np.meshgrid(times[1:] - times[0], times[1:] - times[0])
    shape = 2 * np.minimum(s, t) / tau - 1 - np.exp(-abs(s - t) / tau)
    shape += np.exp(-s / tau) + np.exp(-t / tau)
    return sigma**2 * tau / 2 * shape


def reset_density(tau, sigma, error):
    known = {}

    def density(states, times, xy):
        total = 0.0
        for k, a, b in runs(states):
            key = k, times[a], times[b], xy[a, 0]
            if key not in known:
                covariance = segment_covariance(times[a : b + 1], tau[k], sigma[k])
                known[key] = gaussian_moves(covariance, xy[a : b + 1], error)
            total += known[key]
        return total

    return density


def carry_density(tau, sigma, error):
    """One dense Gaussian over the track, from Van Loan's discretisation of the equations."""

    @cache
    def discretise(k, step):
        drift = np.array([[0, 1], [0, -1 / tau[k]]])
        noise = np.diag([0, (sigma[k] / tau[k]) ** 2])
        both = linalg.expm(np.block([[-drift, noise], [np.zeros((2, 2)), drift.T]]) * step)
        forward = both[2:, 2:].T
        return forward, np.linalg.cholesky(forward @ both[:2, 2:])

    def density(states, times, xy):
        loading = np.array([[0.0], [sigma[states[0]] / np.sqrt(2 * tau[states[0]])]])
        rows = []
        for k, step in zip(states, np.diff(times), strict=True):
            forward, noise = discretise(k, step)
            loading = np.hstack([forward @ loading, noise])
            rows.append(loading[0])
        matrix = np.array([np.pad(row, (0, len(rows[-1]) - len(row))) for row in rows])
        return gaussian_moves(matrix @ matrix.T, xy, error)

    return density


def every_sequence(count, steps):
    return np.array(list(itertools.product(range(count), repeat=steps)))


def enumerate_states(count, steps, log_joint):
    """Every sequence, its posterior probability, and the log of their total."""
    every = every_sequence(count, steps)
    joint = np.array([log_joint(states) for states in every])
    total = special.logsumexp(joint)
    return every, np.exp(joint - total), total


def two_gamma_states(times, xy, tau, sigma, error, shape, mean):
    """The log likelihood of a track too long to enumerate, summed one whole run at a time."""
    steps, middle = len(times) - 1, (times[:-1] + times[1:]) / 2
    begins = np.full((steps + 1, 2), -np.inf)  # the weight of a run's beginning at each step
    begins[0] = np.log(mean / mean.sum())
    for first, k in itertools.product(range(steps), range(2)):
        covariance = segment_covariance(times[first:], tau[k], sigma[k])
        root = linalg.cholesky(covariance + error**2 * (np.eye(steps - first) + 1), lower=True)
        white = linalg.solve_triangular(root, xy[first + 1 :] - xy[first], lower=True)
        density = np.cumsum(-np.log(2 * np.pi * np.diag(root) ** 2) - (white**2).sum(axis=1) / 2)
        age = (middle[first + 1 :] - times[first]) * shape[k] / mean[k]
        lasts = special.gammaincc(shape[k], age)
        if first == 0:
            lasts = special.gammaincc(shape[k] + 1, age) - age / shape[k] * lasts
        with np.errstate(divide="ignore"):
            ends = begins[first, k] + density + np.log(-np.diff([1, *lasts, 0]))
        begins[first + 1 :, 1 - k] = np.logaddexp(begins[first + 1 :, 1 - k], ends)
    return special.logsumexp(begins[-1])


def p_value(draws, sequences, chances):
    """The chi-squared p-value of the draws, with the rare sequences pooled."""
    index = {tuple(sequence): i for i, sequence in enumerate(sequences.tolist())}
    seen = np.bincount([index[tuple(draw)] for draw in draws.tolist()], minlength=len(index))
    assert not seen[chances == 0].any()
    order = np.argsort(chances)
    seen, expected = seen[order], chances[order] * len(draws)
    rare = max(np.searchsorted(expected, 5), np.searchsorted(np.cumsum(expected), 5) + 1)
    return stats.chisquare(*([x[:rare].sum(), *x[rare:]] for x in (seen, expected))).pvalue
