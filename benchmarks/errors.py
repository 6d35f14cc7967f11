"""Location error: what heavy errors gain on real sheep, and what each form of error costs.

uv run python benchmarks/errors.py sheep sheep_serrato.csv
taskset -c 0 uv run python benchmarks/errors.py speed [VARIANT...]
"""

import sys
import time

import jax
import numpy as np

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import passes
from movezoo.inference.optimise import mode

TRUTH = {"tau": (8, 20), "sigma": (4, 100), "error": 5, "dwell_mean": 120, "dwell_shape": 3}
VARIANTS = {
    "reset": {"error_by": "none", "velocity": "reset"},
    "hdop": {"error_by": "hdop", "velocity": "reset"},
    "drift": {"error_by": "none", "mean_velocity": True, "velocity": "reset"},
    "carry": {"error_by": "none", "errors": "normal", "velocity": "carry"},
    "heavy": {"error_by": "none", "errors": "heavy", "velocity": "carry"},
    "ellipses": {"errors": "normal"},
    "heavy-ellipses": {"errors": "heavy"},
}
# Near each optimum on the sheep: tau, sigma, dwell_shape, dwell_mean, error and the wild pair.
STARTS = {
    "reset": ([1.70, 5.42], [1.84, 56.0], [0.19, 0.69], [30.0, 29.0], 10.3),
    "carry": ([1.79, 5.55], [1.78, 70.1], [0.12, 0.49], [16.0, 10.0], 9.8),
    "heavy": ([2.23, 15.1], [1.80, 117.0], [0.07, 0.70], [17.0, 11.0], 7.8, 45.0, 0.11),
}
NAMES = "tau", "sigma", "dwell_shape", "dwell_mean", "error", "wild_error", "wild_share"


def simulated(seed, fixes):
    return movezoo.simulate("hsmm-iou", fixes=fixes, seed=seed, velocity="carry", **TRUTH)


def sheep(path, *variants):
    """The greatest likelihood of each model, climbed to from near it."""
    tracks = movezoo.read_tracks(path)
    for name in variants or STARTS:
        target = bind(find_model("hsmm-iou"), tracks, VARIANTS[name])
        objective = mode.objective_for(target, use_prior=False)
        values = dict(zip(NAMES, map(np.array, STARTS[name]), strict=False))
        point = np.asarray(target.run().flatten(values | {"transition": 1 - np.eye(2)}))
        part = objective.on(target.take(np.arange(4096)))
        scale = objective.scale(part.curvature(point) * target.rows / 4096)
        point, value = objective.minimise(point, scale, steps=50, gain=0.5)
        found = {k: np.round(target.run(point).values[k], 3).tolist() for k in values}
        print(f"{name}: {-value:,.1f} at {found}", flush=True)


def speed(*variants):
    """The least CPU time of the value and gradient. Variants take turns, to share busy spells."""
    table, rng = simulated(0, 1024), np.random.default_rng(0)
    table["hdop"] = rng.uniform(1, 3, len(table))
    argos = table.assign(smaj=40.0, smin=10.0, eor=rng.uniform(0, 180, len(table)))
    times = {}
    for name in variants or VARIANTS:
        tracks = movezoo.read_tracks(argos if "ellipses" in name else table)
        objective = mode.objective_for(bind(find_model("hsmm-iou"), tracks, VARIANTS[name]), True)
        times[name] = objective, []
    for _ in range(8):
        for objective, taken in times.values():
            began = time.process_time()
            passes.gradient(objective.target, objective.box.centre, objective.evidence)
            taken.append(time.process_time() - began)
    for name, (_, taken) in times.items():
        print(f"{name}: {min(taken) / len(table) * 1e6:.1f} microseconds a fix")


if __name__ == "__main__":
    with jax.enable_x64():
        {"sheep": sheep, "speed": speed}[sys.argv[1]](*sys.argv[2:])
