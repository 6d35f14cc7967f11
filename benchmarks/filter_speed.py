"""The tuned filter against a plain `lax.scan` with automatic differentiation, in one run.

Both give the log likelihood of `hsmm-iou` and its gradient, at 3 states and a depth of 256, on one
irregular track simulated with the parameters of the thesis's Table 5.1. Pin it to one core:

    taskset -c 0 uv run python benchmarks/filter_speed.py
"""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import lax
from jax.nn import logsumexp

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.hidden import Hidden, Stream
from movezoo.models.parts.chains.base import NEVER, log_leave
from movezoo.models.parts.chains.semi_markov import SemiMarkovChain
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.kalman import start
from movezoo.models.parts.emissions.switching import SummedOut, Switching

FIXES, CELLS, REPEATS = 16_384, 256, 5
TRUTH = {
    "tau": [60, 10, 10],
    "sigma": [10, 299.4, 50],
    "shape": [10] * 3,
    "mean": [500] * 3,
    "error": 0.1,
}


def parts(p, clock):
    dwell = dist.Gamma(p["shape"], p["shape"] / p["mean"])
    chain = SemiMarkovChain(dwell, (1 - np.eye(3)) / 2, clock)
    return chain, IntegratedOU(p["tau"], p["sigma"], p["error"])


def tuned(cutoffs, p, clock, xy):
    chain, part = parts(p, clock)
    stream = Stream(Switching(SummedOut(), part, clock), xy)
    return filter_for(Hidden(chain, {"position": stream}), cutoffs).log_likelihood()


def plain(p, clock, xy):
    """A cell and a Kalman filter for every age. Hazards come from the same table, all at once."""
    chain, part = parts(p, clock)
    law, rows = chain.law(), jnp.arange(1, len(xy))
    began = jnp.maximum(rows[:, None] - 1 - jnp.arange(CELLS), 1)
    hazard = jnp.where(
        began[..., None] == 1, law.first_hazard(rows)[:, None], law.hazard(rows, began)
    )
    process = part.process(3)
    motion = jax.tree.map(
        lambda x: jnp.broadcast_to(x.T, (len(rows), 3))[..., None], process.motion(clock.step[1:])
    )
    goes_to = law.destination(rows)[0]

    def step(carry, row):
        (weight, kalman_states), (t, hazard, m, move) = carry, row
        born = logsumexp(logsumexp(weight + log_leave(hazard), axis=1)[:, None] + goes_to, axis=0)
        born, held = jnp.where(t == 1, law.initial, born), weight - hazard
        weight = jnp.hstack(
            [born[:, None], held[:, :-2], jnp.logaddexp(held[:, -2:-1], held[:, -1:])]
        )
        kalman_states = jax.tree.map(
            lambda a, b: jnp.hstack([a, b[:, :-1]]), start(m), kalman_states
        )
        kalman_states, scores, _ = kalman_states.update(m, move)
        return (weight + scores, kalman_states), None

    first = jnp.full((3, CELLS), NEVER), start(process.motion(jnp.zeros(CELLS)))
    inputs = rows, hazard.swapaxes(1, 2), motion, jnp.diff(xy, axis=0)
    return logsumexp(lax.scan(step, first, inputs)[0][0])


def microseconds_a_fix(functions, *arguments):
    """Each one's least CPU time. They take turns, so that a busy spell falls on all alike."""
    times = np.zeros((REPEATS, len(functions)))
    for repeat, index in np.ndindex(times.shape):
        # Memory is freed after a call returns. An untimed call absorbs the other filter's.
        jax.block_until_ready(functions[index](*arguments))
        began = time.process_time()
        jax.block_until_ready(functions[index](*arguments))
        times[repeat, index] = time.process_time() - began
    return times.min(axis=0) / FIXES * 1e6


def main():
    clock = Clock.of_fixes(np.cumsum(np.random.default_rng(0).uniform(4.5, 5.5, FIXES)))
    p = {name: jnp.array(value, dtype=float) for name, value in TRUTH.items()}
    chain, part = parts(p, clock)
    xy = Switching(chain.sample(jax.random.key(1)), part, clock).sample(jax.random.key(2))

    both = [jax.jit(jax.value_and_grad(f)) for f in (plain, partial(tuned, Cutoffs()))]
    exact, near = (float(function(p, clock, xy)[0]) for function in both)
    slow, fast = microseconds_a_fix(both, p, clock, xy)
    print(f"Value and gradient, CPU microseconds a fix: plain {slow:.1f}, tuned {fast:.1f}")
    print(f"{Cutoffs()}: {slow / fast:.1f} times faster, {abs(near - exact):.3f} nats off")
    accurate = float(jax.jit(partial(tuned, Cutoffs().exacting()))(p, clock, xy))
    print(f"The accurate filter at that depth is {abs(accurate - exact):.3f} nats off")
    if slow / fast < 15 or abs(accurate - exact) > 0.1:
        raise SystemExit("The aim is 15 times faster, within 0.1 nat.")


if __name__ == "__main__":
    with jax.enable_x64():
        main()
