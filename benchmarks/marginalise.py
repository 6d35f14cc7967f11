"""The cost of `marginalise`, as a ratio to a forward pass written by hand in the same run.

uv run python benchmarks/marginalise.py
"""

import timeit
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer.util import potential_energy

import movezoo


def parameters(states):
    with numpyro.plate("state", states):
        rate = numpyro.sample("rate", dist.LogNormal(2.0, 1.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(states)))
    return dist.Poisson(rate), transition, jnp.ones(states) / states


def declared(series, states):
    emission, transition, initial = parameters(states)
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock, initial=initial))
    numpyro.sample("count", movezoo.Switching(z, emission, series.clock), obs=series.values[:, 0])


def by_hand(series, states):
    """The rescaled recursion, which is quicker than the usual one on logarithms."""
    emission, transition, initial = parameters(states)
    scores = emission.log_prob(series.values)
    top = scores.max(axis=1, keepdims=True)

    def step(predicted, seen):
        joint = predicted * seen
        return joint / joint.sum() @ transition, joint.sum()

    totals = jax.lax.scan(step, initial, jnp.exp(scores - top))[1]
    numpyro.factor("count", top.sum() + jnp.log(totals).sum())


if __name__ == "__main__":
    numpyro.enable_x64()
    rng = np.random.default_rng(0)
    print("   rows  states  marginalise over by hand, value and gradient")
    for rows, states in (100, 2), (1000, 3), (10_000, 2), (10_000, 5):
        series = movezoo.read_series(pd.DataFrame({"count": rng.poisson(8, rows)}))
        point = {"rate": rng.normal(2, 0.3, states), "transition": np.zeros((states, states - 1))}
        calls = [
            jax.jit(jax.value_and_grad(partial(potential_energy, model, (series, states), {})))
            for model in (movezoo.marginalise(declared), by_hand)
        ]
        np.testing.assert_allclose(*(call(point)[0] for call in calls))
        runs = [partial(lambda call, at: jax.block_until_ready(call(at)), c, point) for c in calls]
        times = np.min([[timeit.timeit(run, number=20) for run in runs] for _ in range(15)], axis=0)
        print(f"{rows:7,}{states:8}{times[0] / times[1]:12.2f}", flush=True)
