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
# # Declare your own model: attraction to a home range
#
# Where is an animal's home, and how far does it range from it? No model in the catalogue has a
# home, so we write one. A model is one NumPyro function that tells how the data arise. It says
# nothing of inference, and it gets every method, the report and the comparison as it stands.
#
# In the Ornstein-Uhlenbeck model of position (Blackwell 1997; equation 4.2 of Campioni 2024), the
# animal is drawn towards a `centre`. After a step of `dt` minutes, a share `exp(-dt / tau)` of its
# offset from there is left, and noise keeps its spread at `radius` on each axis. We give it two
# states: one that keeps close to the den, and one that roams.
#
# **The data here are simulated**: one fox, with 1,000 fixes half an hour apart.

# %%
# %matplotlib inline
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import movezoo

rng, den = np.random.default_rng(1), np.array([500_000.0, 4_000_000.0])
true_state, places = np.cumsum(rng.random(1000) < 0.06) % 2, [den]
for state in true_state[1:]:
    left, spread = np.exp(-30 / (20, 90)[state]), (60, 600)[state]
    places.append(rng.normal(den + left * (places[-1] - den), spread * np.sqrt(1 - left**2)))
fox = pd.DataFrame(places, columns=["x", "y"])
fox["time"] = pd.date_range("2025-04-01", periods=len(fox), freq="30min", tz="UTC")

# %% [markdown]
# **For your own animal, give its file's name in place of `fox`.**

# %%
tracks = movezoo.read_tracks(fox)

# %% [markdown]
# ## The model
#
# - `tracks.xy` holds the fixes in metres from a point among them, and `tracks.clock.step` the
#   minutes since the fix before.
# - The plate called `state` gives each state its own values, and `about` gives their unit.
# - `bouts` is a ready chain of states, with priors. Leave out `dwell` for a semi-Markov one.
# - `lags` gives the fix before, and a clock that leaves unscored the fixes that have none.
# - `Switching` takes a distribution for each fix and state. movezoo sums over the states, so the
#   model never looks inside `z`.


# %%
def home_range(tracks: movezoo.Tracks, states: int = 2):
    """Attraction to one centre, with a radius and a return time for each state."""
    with movezoo.about("m", terms=("east", "north")):
        centre = numpyro.sample("centre", dist.Normal(jnp.zeros(2), 2000.0).to_event(1))
    with numpyro.plate("state", states):
        with movezoo.about("m"):
            radius = numpyro.sample("radius", dist.LogNormal(jnp.log(300.0), 2.0))
        with movezoo.about("min"):
            tau = numpyro.sample("tau", dist.LogNormal(jnp.log(60.0), 2.0))

    # A burst's first fix has no step and is not scored, but its spread must not be zero.
    minutes = jnp.maximum(tracks.clock.step, 1e-3)
    left = jnp.exp(-minutes[:, None] / tau)[..., None]  # (fix, state, 1)
    before = movezoo.lags(tracks.xy, tracks.clock)
    offset = before.values - centre  # (fix, 1, axis)
    emission = dist.Normal(centre + left * offset, radius[:, None] * jnp.sqrt(1 - left**2))

    z = numpyro.sample("states", movezoo.bouts(tracks, states, dwell="markov"))
    position = movezoo.Switching(z, emission.to_event(1), before.clock)
    numpyro.sample("position", position, obs=tracks.xy)


# %% [markdown]
# ## Fit it
#
# Pass the function where a model's name would go.

# %%
fit = movezoo.fit(home_range, tracks)
print(fit)

# %% [markdown]
# The true radii are 60 and 600 m, and the true return times 20 and 90 minutes. Nineteen intervals
# in twenty should hold their truth.
#
# ## Draw the range
#
# `fit.tree["estimate"]` has each parameter as an array. In the long run, 95% of a state's
# positions lie within 2.45 radii of the centre.

# %%
estimate = fit.tree["estimate"]
east, north = (tracks.xy - estimate["centre"].values).T
figure, axes = plt.subplots(figsize=(6, 5.5), layout="constrained")
for state, radius in reversed(list(enumerate(estimate["radius"].values, 1))):
    held, colour = fit.states["state"] == state, f"C{state - 1}"
    axes.scatter(east[held], north[held], s=6, color=colour, label=f"State {state}")
    axes.add_patch(plt.Circle((0, 0), 2.45 * radius, fill=False, color=colour))
axes.set(aspect="equal", xlabel="Metres east of the centre", ylabel="Metres north of the centre")
axes.legend()
figure.savefig("home_range.png", dpi=150)

# %% [markdown]
# Each fix has the colour of its most probable state. The few fixes of state 1 far from the den
# are the fox on its way home. If many more lay outside their circles, or the cloud were not round,
# the model would need changing.
#
# This model has no location error, and all the animals in a file share its one centre. Save the
# function and its imports in a file, and the command takes it too:
#
#     movezoo fit my_models.py:home_range collars.csv --out home
