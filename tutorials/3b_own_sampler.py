# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Bring your own sampler
#
# Does another library's sampler give the same answer? A movezoo model is a NumPyro function, and
# movezoo can sum its hidden states out for anyone. This tutorial samples one model in three ways:
# with movezoo's `gibbs`, with NumPyro alone, and with BlackJAX as a method of `movezoo.fit`.
#
# movezoo does not install BlackJAX, so first run `pip install blackjax`.
#
# **The data here are simulated**: counts of calls from two birds, in 150 intervals each.

# %%
# %matplotlib inline
import blackjax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import movezoo

numpyro.enable_x64()


def calls(series: movezoo.Series):
    """Counts of calls, in a quiet state and a loud one."""
    with numpyro.plate("state", 2):
        rate = numpyro.sample("rate", dist.LogNormal(jnp.array([1.0, 2.0]), 0.7))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(2)))
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    emission = movezoo.Switching(z, dist.Poisson(rate), series.clock)
    numpyro.sample("count", emission, obs=series.values[:, 0])


truth = {"rate": [2.0, 9.0], "transition": [[0.9, 0.1], [0.2, 0.8]]}
simulated = movezoo.simulate(calls, animals=2, fixes=150, **truth)
series = movezoo.read_series(simulated, columns="count")

# %% [markdown]
# ## movezoo's own sampler
#
# `cluster="none"` asks for the model's own posterior, which is what the other samplers draw from.

# %%
gibbs = movezoo.fit(calls, series, method="gibbs", chains=2, draws=600, cluster="none")

# %% [markdown]
# ## NumPyro alone
#
# `marginalise` gives an ordinary NumPyro model with no discrete site. `SVI` and the autoguides
# take it too. NumPyro does not search for the mode or order the states, so we say where to start.

# %%
start = numpyro.infer.init_to_value(values={"rate": jnp.array([3.0, 7.0])})
kernel = NUTS(movezoo.marginalise(calls), init_strategy=start)
mcmc = MCMC(kernel, num_warmup=300, num_samples=1200, progress_bar=False)
mcmc.run(jax.random.key(0), series)
mcmc.print_summary()

# %% [markdown]
# ## BlackJAX as a method
#
# A method is a function of a log density and a seed. The density takes one unconstrained vector,
# and comes with the mode's covariance and with starting points that lie apart. The function
# returns draws of shape (chain, draw, parameter), and any statistics by ArviZ's names.


# %%
def blackjax_nuts(density: movezoo.LogDensity, seed: int, *, chains: int = 2, draws: int = 600):
    nuts, warm_up = blackjax.nuts(density, 0.6, inverse_mass_matrix=density.covariance), 100

    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.is_divergent)

    def chain(job):
        start, key = job
        return jax.lax.scan(step, nuts.init(start), jax.random.split(key, warm_up + draws))[1]

    keys = jax.random.split(jax.random.key(seed), chains)
    points, diverging = jax.lax.map(chain, (density.starts(chains, seed), keys))
    return points[:, warm_up:], {"diverging": diverging[:, warm_up:]}


own = movezoo.fit(calls, series, method=blackjax_nuts, cluster="none")
print(own)

# %% [markdown]
# That is a whole fit, with decoded states, diagnostics, a report from `own.save`, and a place in
# `movezoo.compare`.
#
# ## Do they agree?

# %%
rates = {
    "gibbs": gibbs.tree["posterior"]["rate"].values.reshape(-1, 2),
    "NumPyro": mcmc.get_samples()["rate"],
    "BlackJAX": own.tree["posterior"]["rate"].values.reshape(-1, 2),
}
figure, pair = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for state, axes in enumerate(pair):
    for name, draws in rates.items():
        axes.ecdf(draws[:, state], label=name)
    axes.set(xlabel=f"Calls an interval in state {state + 1}")
pair[0].set(ylabel="Share of draws below")
pair[0].legend()
figure.savefig("samplers.png", dpi=150)

# %% [markdown]
# The three curves lie on each other, to within the noise of 1,200 draws. Save the two functions
# and their imports in a file, and the command takes them too:
#
#     movezoo fit mine.py:calls counts.csv --method mine.py:blackjax_nuts --out calls
