"""A hidden Markov model's likelihood, by the textbook recursion and by enumeration."""

import itertools

import numpy as np
from scipy import special


def stationary(matrix):
    values, vectors = np.linalg.eig(np.transpose(matrix))
    vector = vectors[:, values.real.argmax()].real
    return vector / vector.sum()


def forward(initial, matrices, log_densities):
    """The log likelihood of one burst. `matrices` is one matrix, or one into each row."""
    logs = np.log(np.broadcast_to(matrices, (len(log_densities), *np.shape(matrices)[-2:])))
    weights = np.log(initial) + log_densities[0]
    for matrix, row in zip(logs[1:], log_densities[1:], strict=True):
        weights = special.logsumexp(weights[:, None] + matrix, axis=0) + row
    return special.logsumexp(weights)


def enumerated(matrix, rows, log_density):
    """Every path of a stationary chain, and the joint log density of each with the data."""
    paths = np.array(list(itertools.product(range(len(matrix)), repeat=rows)))
    prior = np.log(stationary(matrix))[paths[:, 0]]
    prior += np.log(matrix)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, prior + [log_density(path) for path in paths]
