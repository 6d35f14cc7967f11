"""The synthetic test in the appendix of Dhir et al. (2017)."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

MEANS = np.array([[1.0, -1], [-1, 1], [0, 0]])
VARIANCES = np.array([[3.0, 2], [2, 3], [2.5, 2]])
LENGTHS, CHANCES = np.array([25, 50, 75, 100]), np.array([0.30, 0.30, 0.25, 0.15])
TRANSITION = np.array([[0, 0.3, 0.7], [0.7, 0, 0.3], [0.8, 0.2, 0]])


def synthetic(seed, rows=1000):
    rng, states = np.random.default_rng(seed), []
    state = rng.integers(3)
    while len(states) < rows:
        states += [state] * rng.choice(LENGTHS, p=CHANCES)
        state = rng.choice(3, p=TRANSITION[state])
    states = np.array(states[:rows])
    values = rng.normal(MEANS[states], np.sqrt(VARIANCES[states]))
    return pd.DataFrame(values, columns=["a", "b"]).assign(truth=np.array(list("ABC"))[states])


def hamming(truth, found):
    table = pd.crosstab(np.asarray(truth), np.asarray(found)).to_numpy()
    return 1 - table[linear_sum_assignment(-table)].sum() / len(truth)
