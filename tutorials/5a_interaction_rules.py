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
# # Interaction rules from a group's motion
#
# How strongly do individuals follow their neighbours, and how far do they see? Often you cannot
# track them one by one, and have only the motion of the whole. `spp-fpe` is a simulator of
# particles on a ring, each of which turns towards those near it (Czirók et al. 1999). movezoo finds
# the rules under which the simulated group's mean velocity is spread as yours is (Campioni et al.
# 2021).
#
# **The data here are simulated**: 200 looks at a group of 20, with a strength `alpha` of 0.3 and a
# range `delta` of 2.

# %%
# %matplotlib inline
import movezoo

known = {"particles": 20, "eta": 0.25, "density": "direct"}
simulated = movezoo.simulate("spp-fpe", animals=1, fixes=200, alpha=0.3, delta=2, seed=1, **known)

# %% [markdown]
# **For your own group, give the file's name in place of `simulated`.** Scale the looks so that a
# group in full agreement moves at about 1. The fit thins a recording until they are independent.

# %%
series = movezoo.read_series(simulated, columns="U")

# %% [markdown]
# ## Fit
#
# Each value of the likelihood takes a simulation. So the method `surrogate` runs a few hundred,
# learns a smooth emulator of the likelihood from them, and samples that. We take the noise `eta` as
# known, since it trades off against the other two.

# %%
fit = movezoo.fit("spp-fpe", series, **known)
print(fit)

figure = movezoo.plots.posterior(fit)
figure.save("rules.png")
figure

# %% [markdown]
# The histograms are each rule's posterior, and the cloud shows them together. It is a ridge:
# following weakly from afar moves the group much as following strongly from close by does. Report
# the pair, and not either rule alone.
#
# ## Does the simulator behave like the group?

# %%
figure = movezoo.plots.dynamics(fit)
figure.save("dynamics.png")
figure

# %% [markdown]
# The drift is the mean change in the group's velocity at each value. It falls through zero near -1
# and 1, which are the speeds that the group keeps returning to. The diffusion is the noise about
# that. The fitted density should follow the histogram of the observations, and the fit warns if it
# does not. From the command line:
#
#     movezoo fit spp-fpe velocity.csv --set particles=20 --set eta=0.25 --out spp
#
# The next tutorial puts rules of your own in place of these.
