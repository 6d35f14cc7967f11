"""A whole fit of a Gaussian hidden Markov model, beside hmmlearn and dynamax with as many starts.

    taskset -c 0 uv run --group benchmarks python benchmarks/gaussian_hmm.py [POINTS...]

Every time includes compiling and decoding. movezoo's also includes its intervals and checks. The
other two run EM from k-means until it gains under 0.01 nat, and keep their best start.
"""

import sys
import time

import jax
import numpy as np
import pandas as pd
from dynamax.hidden_markov_model import GaussianHMM
from hmmlearn import hmm

import movezoo

MEANS, SPREADS, GAIN = np.array([0.0, 3.0, 6.0]), np.array([1.0, 1.2, 1.5]), 0.01


def simulated(points: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    state = np.cumsum((rng.random(points) < 0.02) * rng.integers(1, 3, points)) % 3
    return rng.normal(MEANS[state], SPREADS[state])[:, None]


def with_hmmlearn(values: np.ndarray, starts: int) -> float:
    settings = {"n_iter": 500, "tol": GAIN, "implementation": "scaling"}
    fits = [hmm.GaussianHMM(3, random_state=n, **settings).fit(values) for n in range(starts)]
    best = max(fits, key=lambda fit: fit.monitor_.history[-1])
    best.predict(values)
    return best.score_samples(values)[0]


def with_dynamax(values: np.ndarray, starts: int) -> float:
    model, found = GaussianHMM(3, 1), []
    first = [model.initialize(jax.random.key(n), "kmeans", emissions=values) for n in range(starts)]
    properties = first[0][1]

    @jax.jit
    def step(parameters, values):
        statistics, scores = jax.vmap(lambda x: model.e_step(parameters, x))(values[None])
        state = model.initialize_m_step_state(parameters, properties)
        return model.m_step(parameters, properties, statistics, state)[0], scores.sum()

    for parameters, _ in first:
        last, score = -np.inf, -1e300
        while score > last + GAIN:
            last, (parameters, score) = score, step(parameters, values)
        found.append((float(score), parameters))
    score, best = max(found, key=lambda each: each[0])
    jax.block_until_ready((model.smoother(best, values), model.most_likely_states(best, values)))
    return score


def main(points: int) -> None:
    values, began = simulated(points), time.process_time()
    series = movezoo.read_series(pd.DataFrame({"value": values[:, 0]}), time="row")
    settings = {"states": 3, "dwell": "markov", "method": "mle", "progress": False}
    summary = movezoo.fit("gaussian-hsmm", series, **settings).summary
    starts, ours = summary["inference"]["starts"], time.process_time() - began
    print(f"{points:,} points, {starts} starts")
    print(f"  movezoo  {ours:6.1f} CPU s, log likelihood {summary['log_likelihood']:,.1f}")
    for name, other in {"hmmlearn": with_hmmlearn, "dynamax": with_dynamax}.items():
        began = time.process_time()
        score, seconds = other(values, starts), time.process_time() - began
        print(f"  {name:9}{seconds:6.1f} CPU s, log likelihood {score:,.1f}", flush=True)


if __name__ == "__main__":
    with jax.enable_x64():
        for points in sys.argv[1:] or (100_000, 1_000_000):
            main(int(points))
