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
# # The flock's order, and its leaders
#
# When does the flock move as one, and who sets it off? The first question needs only the speed of
# the flock's mean velocity, its *order parameter* phi. That is small when the animals rest or mill
# about, and large when they travel together.
#
# **The data here are simulated**: five ewes for three days, whose collars are not in step. They
# rest and walk in turn. Clover starts three walks in four, and the others follow a few minutes
# later.

# %%
# %matplotlib inline
import numpy as np
import pandas as pd

import movezoo

rng, ewes = np.random.default_rng(1), ["Bella", "Clover", "Dolly", "Fern", "Hazel"]
minutes = rng.uniform(0, 5, (5, 1)) + np.arange(0, 3 * 1440, 5)
places, now = rng.normal(0, 5, (*minutes.shape, 2)), 60.0
while now < minutes.max():
    length = rng.integers(40, 80)
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.2, length))
    route = np.cumsum(rng.lognormal(2.7, 0.25) * np.c_[np.cos(heading), np.sin(heading)], axis=0)
    waits = rng.exponential(8, (5, 1))
    waits[1 if rng.random() < 0.75 else rng.choice([0, 2, 3, 4])] = 0
    for axis in (0, 1):
        places[..., axis] += np.interp(minutes - now - waits, range(length), route[:, axis], left=0)
    now += length + rng.gamma(4, 25)
simulated = pd.DataFrame(places.reshape(-1, 2) + 500_000, columns=["x", "y"]).assign(
    id=np.repeat(ewes, minutes.shape[1]),
    time=pd.Timestamp("2025-04-01", tz="UTC") + pd.to_timedelta(minutes.ravel(), "min").round("s"),
)

# %% [markdown]
# **For your own flock, give the file's name in place of `simulated`.** Add `exclude="dog"` for any
# collar that is no part of it.

# %%
tracks = movezoo.read_tracks(simulated)

# %% [markdown]
# ## When does it move as one?
#
# `order` gives phi in windows as long as the fix interval, and `order-hsmm` splits it into states.

# %%
phi = movezoo.order(tracks)
fit = movezoo.fit("order-hsmm", phi)
print(fit)

figure = movezoo.plots.order_parameter(fit)
figure.save("order.png")
figure

# %% [markdown]
# Phi is on a log scale, over bands that give each state's probability. `mu` is the mean of log phi,
# so `exp(mu)` is a state's median speed in metres a minute. `dwell_mean` is how long the flock
# rests or travels at a time. Neighbouring windows of a walk are alike, so a warning that errors
# are autocorrelated is usual here. The intervals allow for it.
#
# ## Who sets it off?
#
# `leaders` finds each departure, and the moment at which each animal joined it. It then asks
# whether anyone is first more often than chance would have it.

# %%
found = movezoo.leaders(tracks)
print(found)

figure = movezoo.plots.leaders.initiations(found)
figure.save("initiations.png")
figure

# %% [markdown]
# `share` is an animal's part of the departures that it joined, to be set against `chance`. It
# understates a leader, since those that follow within a moment share the credit. `lead` is the
# minutes by which the animal sets off before the others. The `p_value` allows for having looked at
# every animal, so only Clover's is small.
#
# Setting off first is not the same as making the others follow, and only collared animals are
# ranked. From the command line:
#
#     movezoo fit order-hsmm collars.csv --out flock
#     movezoo leaders collars.csv --out leaders
