"""A gradient pass of `hsmm-iou` on one core and on two, over tracks of three shapes. Linux only.

uv run python benchmarks/cores.py
"""

import os
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from season import TRUTH, write_flock

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import passes
from movezoo.inference.optimise.objective import no_evidence

FIXES, REPEATS = 258_000, 3
UNEVEN = np.random.default_rng(0).lognormal(0, 1, 3_000)
SHAPES = {
    "58 animals": np.full(58, FIXES // 58),
    "one animal": np.array([FIXES]),
    "3,000 short, uneven tracks": 2 + ((FIXES - 6_000) * UNEVEN / UNEVEN.sum()).astype(int),
}


def confine(cores: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def main(path: Path) -> None:
    targets, two = {}, sorted(os.sched_getaffinity(0))[:2]
    for name, lengths in SHAPES.items():
        write_flock(path, lengths, 0)
        targets[name] = target = bind(find_model("hsmm-iou"), movezoo.read_tracks(path), {})
    values = {name: np.array(x) for name, x in TRUTH.items()} | {"transition": 1 - np.eye(2)}
    point = np.asarray(jax.jit(lambda t: t.run(given=values).flatten(values))(target))
    passes.gradient(target, point, no_evidence(target, 2))

    times = np.zeros((REPEATS, len(targets), 2))  # they take turns
    for repeat, shape, count in np.ndindex(times.shape):
        target = list(targets.values())[shape]
        confine(two[: count + 1])
        began = time.perf_counter()
        passes.gradient(target, point, no_evidence(target, 2))
        times[repeat, shape, count] = (time.perf_counter() - began) / target.rows * 1e6
    for name, (one, both) in zip(targets, np.median(times, axis=0), strict=True):
        print(f"{name:27} {one:5.1f} and {both:5.1f} microseconds a fix: {one / both:.2f} times")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)
    with tempfile.TemporaryDirectory() as scratch, jax.enable_x64():
        main(Path(scratch) / "flock.csv")
