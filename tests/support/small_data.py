"""Data sets of one size, so that tests share what is compiled for it."""

import numpyro
import numpyro.distributions as dist

import movezoo

SIZE = {"animals": 2, "fixes": 250, "interval": 30.0}


def simulated(model, **settings):
    return movezoo.simulate(model, **SIZE | {"dwell_mean": 450.0} | settings)


def counts(series: movezoo.Series, states: int = 2):
    """Poisson counts, with one mean length for all bouts."""
    with numpyro.plate("state", states), movezoo.about(example=(2.0, 12.0)):
        rate = numpyro.sample("rate", dist.LogNormal(1.0, 2.0))
    mean = numpyro.sample("dwell_mean", dist.LogNormal(6.0, 1.0))
    transition = numpyro.sample("transition", movezoo.Destinations(states))
    z = numpyro.sample("states", movezoo.ContinuousMarkovChain(mean, transition, series.clock))
    emission = movezoo.Switching(z, dist.Poisson(rate), series.clock)
    numpyro.sample("count", emission, obs=series.values[:, 0])
