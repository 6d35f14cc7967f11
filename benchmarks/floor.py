"""Value and gradient at 3 states, beside a plain hidden Markov model's forward-backward pass.

    taskset -c 0 uv run --group benchmarks python benchmarks/floor.py

Each goes from the parameters and 500,000 observations, in 64 bits. dynamax is timed on
`hmm_smoother`, with the observations' densities, and hmmlearn on `score_samples`.
"""

import time

import jax
import numpy as np
from dynamax.hidden_markov_model import hmm_smoother
from hmmlearn.hmm import GaussianHMM

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import passes
from movezoo.inference.optimise.objective import no_evidence

POINTS, REPEATS = 500_000, 3
MEANS, SPREADS = np.array([0.0, 3.0, 6.0]), np.array([1.0, 1.2, 1.5])
INITIAL, MATRIX = np.full(3, 1 / 3), 0.97 * np.eye(3) + 0.01


def ours(model, table, **options):
    read = movezoo.read_tracks if "x" in table else movezoo.read_series
    target = bind(find_model(model), read(table.drop(columns="state")), options | {"states": 3})
    values = {name: np.array(value) for name, value in table.attrs["parameters"].items()}
    point = np.asarray(jax.jit(lambda t: t.run(given=values).flatten(values))(target))
    return lambda: passes.gradient(target, point, no_evidence(target, 3))


@jax.jit
def with_dynamax(values, means, spreads):
    scores = jax.scipy.stats.norm.logpdf(values, means, spreads)
    return hmm_smoother(INITIAL, MATRIX, scores)


def main():
    size = {"animals": 1, "fixes": POINTS, "states": 3}
    series = movezoo.simulate("gaussian-hsmm", dwell="markov", **size)
    jitter = np.random.default_rng(0).integers(0, 60, POINTS).astype("m8[s]")
    uneven = series.assign(time=series["time"] + jitter)
    tracks = movezoo.simulate("hsmm-iou", **size).assign(time=uneven["time"])
    values = series[["value"]].to_numpy()
    learn = GaussianHMM(3, implementation="scaling")
    learn.startprob_, learn.transmat_ = INITIAL, MATRIX
    learn.means_, learn.covars_ = MEANS[:, None], SPREADS[:, None] ** 2

    work = {
        "dynamax": lambda: jax.block_until_ready(with_dynamax(values, MEANS, SPREADS)),
        "hmmlearn": lambda: learn.score_samples(values),
        "gaussian-hsmm, Markov": ours("gaussian-hsmm", series, dwell="markov"),
        "the same, uneven times": ours("gaussian-hsmm", uneven, dwell="markov"),
        "hsmm-iou, uneven times": ours("hsmm-iou", tracks),
    }
    times = np.zeros((1 + REPEATS, len(work)))  # they take turns, and the first round compiles
    for repeat, (index, function) in (
        (r, w) for r in range(1 + REPEATS) for w in enumerate(work.values())
    ):
        began = time.process_time()
        function()
        times[repeat, index] = time.process_time() - began
    least = times[1:].min(axis=0) / POINTS * 1e6
    for name, each in zip(work, least, strict=True):
        print(
            f"{name:24} {each:6.3f} CPU microseconds a point, {each / least[0]:5.2f} times dynamax"
        )


if __name__ == "__main__":
    with jax.enable_x64():
        main()
