"""A model that compiles quickly, and its posterior on a grid from a plain NumPy forward pass.

Its bouts are short and its states overlap, so the sequence and the parameters are closely tied.
"""

from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special, stats

from movezoo import Clock, MarkovChain, Series, Switching
from movezoo.inference.target import Target
from movezoo.models.parts.data import SeriesScales

BURSTS = [70, 50, 40, 30, 9, 1]
ROWS = sum(BURSTS)


def two_levels(series, states=2):
    leave = numpyro.sample("leave", dist.Beta(2.0, 6.0))
    gap = numpyro.sample("gap", dist.Normal(0.0, 10.0))
    spread = numpyro.sample("spread", dist.LogNormal(0.0, 1.0))
    numpyro.sample("survey", dist.Normal(gap, 0.3), obs=1.0)
    transition = leave + (1 - states * leave) * jnp.eye(states)
    z = numpyro.sample("states", MarkovChain(transition, series.clock))
    emission = dist.Normal(gap * np.array([0.0, 1.0])[-states:], spread)
    numpyro.sample("value", Switching(z, emission, series.clock), obs=series.values[:, 0])


@cache
def series():
    rng = np.random.default_rng(0)
    values = (1.5 * (np.cumsum(rng.random(ROWS) < 0.15) % 2) + rng.normal(size=ROWS))[:, None]
    clock = Clock.of_series(np.arange(ROWS), np.repeat(np.arange(len(BURSTS)), BURSTS))
    return Series(clock, values, SeriesScales.measure(clock, values, np.zeros(1)), ("value",))


def target(states=2, **fixed):
    """With a fixed parameter, a replaced prior and a second observed site."""
    priors = {} if "gap" in fixed else {"gap": dist.Normal(2.0, 0.4)}
    return Target(two_levels, series(), (("states", states),), {"spread": 1.0} | fixed, priors)


@cache
def posterior():
    """The mode, mean and standard deviation of (logit leave, gap)."""
    grid = np.stack(np.meshgrid(np.linspace(-5, 1, 121), np.linspace(0.5, 2.5, 101))).reshape(2, -1)
    leave, gap = special.expit(grid[0]), grid[1]
    total = stats.beta(3, 7).logpdf(leave)  # with the logit's Jacobian
    total += stats.norm(2.0, 0.4).logpdf(gap) + stats.norm(gap, 0.3).logpdf(1.0)
    high = 0.5
    for value, opens in zip(series().values[:, 0], series().clock.opens, strict=True):
        high = 0.5 if opens else high * (1 - leave) + (1 - high) * leave
        low, high = (1 - high) * stats.norm.pdf(value), high * stats.norm.pdf(value - gap)
        total, high = total + np.log(low + high), high / (low + high)
    chance = special.softmax(total)
    mean = grid @ chance
    return grid[:, total.argmax()], mean, np.sqrt((grid - mean[:, None]) ** 2 @ chance)
