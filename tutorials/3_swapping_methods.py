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
# # Swap the inference, and read the diagnostics
#
# Can the intervals be trusted? The default method, `laplace`, finds the peak of the posterior and
# takes it to be bell-shaped, with a correction where it is not. That is fast. A sampler assumes no
# shape, but it has to be run for long enough. This tutorial fits one model in three ways, and shows
# how to tell a sampler that has converged from one that has not.
#
# **The data here are simulated**: the activity sensors of nine collars, with 90 readings each.

# %%
# %matplotlib inline
from functools import partial

import arviz as az
import matplotlib.pyplot as plt

import movezoo

model, truth = "gaussian-hsmm", {"mu": (20, 45), "sigma": (5, 10), "dwell_mean": (90, 60)}
simulated = movezoo.simulate(model, animals=9, fixes=90, dwell="discrete", **truth)
simulated = simulated.rename(columns={"value": "activity"})

# %% [markdown]
# **For your own data, give the file's name in place of `simulated`.** For positions, use
# `read_tracks` and the model `hsmm-iou`. Every method works in the same way there.

# %%
series = movezoo.read_series(simulated, columns="activity")

# %% [markdown]
# ## Three methods
#
# Only `method` changes. `mle` leaves the priors out, and `gibbs` draws the states and the
# parameters in turn. `nuts`, `svi`, `mcem` and `smc` go in the same place. To save time we run two
# short chains, where the default is four of 1,000 draws.

# %%
fit_by = partial(movezoo.fit, model, series, dwell="discrete")
fits = {
    "laplace": fit_by(method="laplace"),
    "mle": fit_by(method="mle"),
    "gibbs": fit_by(method="gibbs", chains=2, draws=600),
}

# %%
shown = [(name, state) for name in ("mu", "sigma", "dwell_mean") for state in (1, 2)]
figure, grid = plt.subplots(3, 2, figsize=(8, 5), sharey=True, layout="constrained")
for axes, (name, state) in zip(grid.flat, shown, strict=True):
    for method, fit in fits.items():
        row = fit.parameters.set_index(["parameter", "state"]).sort_index().loc[name, state]
        axes.plot([row["lower"], row["upper"]], [method] * 2, color="C0")
        axes.plot(row["estimate"], method, "o", color="C0")
    axes.set(xlabel=f"{name} in state {state}", ymargin=0.25)
figure.savefig("methods.png", dpi=150)

# %% [markdown]
# Each line is a 95% interval. The three agree, so `laplace` would have served here. Where they
# differ, believe the sampler, once it has converged.
#
# ## Has the sampler converged?
#
# Every fit gives its verdict in `converged`, and its reasons in `warnings`. The draws are in
# `fit.tree`, which ArviZ takes as it is.

# %%
gibbs = fits["gibbs"]
print("Converged:", gibbs.converged, *gibbs.warnings)
print(az.summary(gibbs.tree, var_names=["mu", "sigma", "dwell_mean"], kind="diagnostics"))

# %% [markdown]
# `r_hat` compares the chains with each other, and should be at most 1.02. The effective sample size
# is the number of independent draws that the chains are worth, and should be 200 or more.
#
# Geweke's score asks whether the chains are still drifting. It is the mean of their first tenth
# less that of their last half, in standard errors. A fit scores each parameter, each animal's time
# in each state, and each reading whose state is in doubt.

# %%
figure = movezoo.plots.geweke(gibbs)
figure.save("geweke.png")
figure

# %% [markdown]
# With no drift, the scores are standard normal. So about one in twenty lies beyond 2 by chance, and
# one such score is no cause for alarm. Look for a parameter far outside, or for many more states
# outside than the share expected.
#
# ## A run that is too short

# %%
hasty = fit_by(method="gibbs", chains=2, draws=40)
print("Converged:", hasty.converged, *hasty.warnings)

# %% [markdown]
# Do not report the numbers of such a fit. Raise `draws`, and if that does not help, fit fewer
# states. From the command line:
#
#     movezoo fit hsmm-iou collars.csv --method gibbs --draws 2000 --out sampled
#     movezoo figure sampled geweke --out geweke.pdf
