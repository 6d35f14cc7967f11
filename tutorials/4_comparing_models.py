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
# # Compare models: is behaviour memoryless?
#
# A Markov model says that the chance of ending a bout does not depend on how long it has lasted. A
# semi-Markov model lets it, as hunger or tiredness would. But the time of day can pass for such a
# memory: if rests are long by night and short by day, a rest that has lasted long is likely to go
# on. So the question is whether memory is needed *once the time of day is allowed for*.
#
# **The data here are simulated, with no memory at all**: the activity sensors of four collars, read
# every 10 minutes for five days. The chance of a switch depends only on the hour.

# %%
# %matplotlib inline
import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import movezoo

rng, collars = np.random.default_rng(1), []
times = pd.date_range("2025-04-01", periods=5 * 144, freq="10min", tz="UTC")
daylight = -np.cos(2 * np.pi * (times.hour + times.minute / 60) / 24)
for name in "ABCD":
    active = [False]
    for light in daylight[1:]:
        odds = 0.06 * np.exp(-2 * light if active[-1] else 2 * light)  # of a switch
        active.append(active[-1] != (rng.random() < odds / (1 + odds)))
    activity = rng.normal(np.where(active, 60, 20), 8)
    collars.append(pd.DataFrame({"id": name, "time": times, "activity": activity}))

# %% [markdown]
# **For your own data, give the file's name in place of `pd.concat(collars)`.** For positions, use
# `read_tracks` and the model `hsmm-iou`, which takes the same options.

# %%
series = movezoo.read_series(pd.concat(collars), columns="activity")

# %% [markdown]
# ## Four models
#
# Bouts are semi-Markov by default. `dwell="discrete"` gives a Markov chain that moves once a
# reading, and the formula `daily(1)` lets switching follow one wave a day.

# %%
cycle = {"switching": "~ daily(1)"}
fits = {
    "Markov": movezoo.fit("gaussian-hsmm", series, dwell="discrete"),
    "semi-Markov": movezoo.fit("gaussian-hsmm", series),
    "Markov, daily": movezoo.fit("gaussian-hsmm", series, dwell="discrete", **cycle),
    "semi-Markov, daily": movezoo.fit("gaussian-hsmm", series, **cycle),
}

# %% [markdown]
# ## Rank them
#
# `elpd` estimates how well a model forecasts the next observation, summed over all of them, in
# nats. `elpd_diff` is the distance from the best, and `dse` is its error. A difference is clear
# when it exceeds both 4 and twice `dse`. ArviZ takes the fits' trees as they are.

# %%
ranking = az.compare({name: fit.tree for name, fit in fits.items()}, round_to="none")
print(ranking[["elpd", "elpd_diff", "dse", "p"]].round(1))

figure, axes = plt.subplots(figsize=(7, 2.5), layout="constrained")
axes.errorbar(ranking["elpd_diff"], ranking.index, xerr=2 * ranking["dse"], fmt="o")
axes.set(xlabel="elpd less that of the best, with two errors each way (nats)", ymargin=0.2)
axes.invert_yaxis()
figure.savefig("ranking.png", dpi=150)

# %% [markdown]
# Both models with the cycle are far ahead, and there is nothing to choose between them. So these
# data need no memory. Each `dse` is against the best, so to judge another pair, compare just those
# two. `movezoo.compare` gives the same scores, and checks that the fits explain the same data.
#
# ## What leaving out the cycle would have said

# %%
for name in ("semi-Markov", "semi-Markov, daily"):
    shape = fits[name].parameters.query("parameter == 'dwell_shape'")
    print(name, shape[["state", "estimate", "lower", "upper"]].round(2), sep="\n")

# %% [markdown]
# `dwell_shape` is 1 for memoryless bouts. Without the cycle it falls below 1, and we might have
# reported that a long rest tends to go on. With the cycle that is gone. The shape now lies above 1,
# as it can where some bouts last only a reading or two, so judge memory by the ranking.
#
# Animals of one flock switch together, and these errors allow for that. From the command line:
#
#     movezoo fit cthmm collars.csv --set switching="~ daily(1)" --out markov
#     movezoo fit hsmm-iou collars.csv --set switching="~ daily(1)" --out semi-markov
#     movezoo compare markov semi-markov
