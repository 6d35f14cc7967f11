"""Whether a smooth's band covers a curve, and whether a straight line stays straight.

The log odds of leaving the first state follow a sine of a covariate, and those of leaving the
second a straight line. Both get `s(x)`.

uv run python benchmarks/smooths.py [DATA_SETS]
"""

import sys

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import movezoo
from movezoo.results.switching import effects

ROWS = 2000
LOG_ODDS = (lambda x: -2 + np.sin(x), lambda x: -2 + 0.2 * (x - 5))


def counts(series):
    with numpyro.plate("state", 2):
        rate = numpyro.sample("rate", dist.LogNormal(2.0, 1.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(2)))
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    emission = movezoo.Switching(z, dist.Poisson(rate), series.clock)
    numpyro.sample("count", emission, obs=series.values[:, 0])


def simulated(rng):
    x, states = rng.uniform(0, 10, ROWS), [0]
    for each in x[1:]:
        states.append(states[-1] ^ int(rng.random() < special.expit(LOG_ODDS[states[-1]](each))))
    table = pd.DataFrame({"count": rng.poisson(np.array([3, 14])[states]), "x": x})
    return movezoo.read_series(table, columns="count")


def judged(table, state):
    """The band's coverage, and the curve's root mean square error and distance from a line."""
    own = table[(table["state"] == state + 1) & table["term"].str.contains(str(2 - state))]
    x, (curve, low, high) = (
        own["value"],
        special.logit(own[["estimate", "lower", "upper"]].T.values),
    )
    truth, line = LOG_ODDS[state](x), np.polynomial.Polynomial.fit(x, curve, 1)(x)
    distances = [np.sqrt(np.mean((curve - other) ** 2)) for other in (truth, line)]
    return np.mean((low < truth) & (truth < high)), *distances


if __name__ == "__main__":
    found = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 12):
        series = simulated(np.random.default_rng(seed))
        fit = movezoo.fit(counts, series, switching="~ s(x)", progress=False)
        table = effects(fit).query("quantity == 'probability'")
        found.append([judged(table, state) for state in (0, 1)])
        print(seed, fit.converged, np.round(found[-1], 2).tolist(), flush=True)
    columns = ["covered", "error", "distance from a line"]
    print(pd.DataFrame(np.mean(found, axis=0), ["sine", "line"], columns).round(3))
