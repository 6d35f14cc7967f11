"""Published models, as a statistician would write them. Their data are in shared/data/series."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import movezoo

SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def quakes(series, states=2, stationary=True):
    """The Poisson hidden Markov model of Zucchini, MacDonald and Langrock."""
    with numpyro.plate("state", states):
        rate = numpyro.sample("rate", dist.LogNormal(3.0, 1.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(states)))
    initial = None if stationary else numpyro.sample("initial", dist.Dirichlet(jnp.ones(states)))
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock, initial=initial))
    emission = movezoo.Switching(z, dist.Poisson(rate), series.clock)
    numpyro.sample("count", emission, obs=series.values[:, 0])


def drive(series):
    """The basketball drive of posteriordb, whose second state's prior lies far from the data."""
    with numpyro.plate("state", 2):
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.array([[4.0, 2], [2, 4]])))
        phi = numpyro.sample("phi", dist.TruncatedNormal(jnp.array([0.0, 3]), 1.0, low=0.0))
        lam = numpyro.sample("lambda", dist.TruncatedNormal(jnp.array([0.0, 3]), 1.0, low=0.0))
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    for name, rate, value in zip("uv", (phi, lam), series.values.T, strict=True):
        numpyro.sample(name, movezoo.Switching(z, dist.Exponential(rate), series.clock), obs=value)


def switching_ar(series):
    """An AR(1) whose intercept and slope switch."""
    sd = numpyro.sample("sd", dist.HalfNormal(2.0))
    with numpyro.plate("state", 2):
        level = numpyro.sample("level", dist.Normal(0.0, 2.0))
        slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(2)))
    past = movezoo.lags(series.values[:, 0], series.clock)
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    emission = movezoo.Switching(z, dist.Normal(level + slope * past.values, sd), past.clock)
    numpyro.sample("y", emission, obs=series.values[:, 0])


def hamilton(series):
    """Hamilton's (1989) AR(4) about a switching mean."""
    sd = numpyro.sample("sd", dist.HalfNormal(2.0))
    phi = numpyro.sample("phi", dist.Normal(0.0, 0.5).expand([4]))
    with numpyro.plate("state", 2):
        mean = numpyro.sample("mean", dist.Normal(0.0, 2.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(2)))
    past, means = movezoo.lags(series.values[:, 0], series.clock, 4), mean[movezoo.histories(2, 4)]
    forecast = means[:, 0] + (past.values[:, None] - means[:, 1:]) @ phi
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    emission = movezoo.Switching(z, dist.Normal(forecast, sd), past.clock, state_lags=4)
    numpyro.sample("y", emission, obs=series.values[:, 0])


def schools(data, centred=True, unit=1.0):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5 * unit))
    tau = numpyro.sample("tau", dist.HalfCauchy(5 * unit))
    with numpyro.plate("school", len(data["y"])):
        if centred:
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
        else:
            theta = mu + tau * numpyro.sample("eta", dist.Normal())
        numpyro.sample("y", dist.Normal(theta, data["sigma"]), obs=data["y"])


def series_of(values, ids="a", **columns):
    """A series of one column, `y`, with one row a minute for each id."""
    table = pd.DataFrame({"y": values, "id": ids, **columns})
    table["time"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        table.groupby("id").cumcount(), "m"
    )
    return movezoo.read_series(table, columns="y")
