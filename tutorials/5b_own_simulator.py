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
# # Interaction rules with your own simulator
#
# You have rules for how individuals move, and measurements of the group alone. This tutorial puts
# the two-dimensional model of Vicsek et al. (1995) into movezoo, and recovers its noise from the
# group's polarisation. **The data here are simulated**, so that we know the answer.
#
# In the Vicsek model, particles move at one speed in a square whose edges wrap round. At each step
# a particle takes the mean heading of all within `radius`, itself included, and then turns by a
# random angle. Polarisation is the length of the group's mean heading: 1 if all agree, and near 0
# in a swarm.

# %%
# %matplotlib inline
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

import movezoo

# %% [markdown]
# ## The simulator
#
# A `Simulator` is four JAX functions about **one** group. movezoo compiles them and runs many
# groups side by side. The state is any pytree of arrays: here, positions and unit headings, each of
# shape (2, particles). 32-bit numbers are ample for a noisy model, and faster.
#
# `lift` nudges a group to a chosen polarisation, so that rare values are seen too. It can be rough,
# since the steps just after it are not used. This one adds the same vector to every heading, along
# the group's direction or against it.


# %%
def vicsek(noise, radius, particles, side=5.0, speed=0.5):
    noise, radius = jnp.float32(noise), jnp.float32(radius)

    def unit(vectors):
        return vectors / jnp.sqrt((vectors**2).sum(axis=0) + 1e-12)

    def start(key):
        position = side * jax.random.uniform(key, (2, particles), jnp.float32)
        return position, unit(jnp.ones_like(position))

    def step(key, state):
        position, heading = state

        def add(total, other):
            apart = position - other[0][:, None]
            dx, dy = apart - side * jnp.round(apart / side)
            return total + (dx**2 + dy**2 <= radius**2) * other[1][:, None], None

        x, y = unit(jax.lax.scan(add, 0 * heading, (position.T, heading.T), unroll=5)[0])
        # The barrier changes no value. It makes JAX draw the noise in bulk, three times as fast.
        turn = noise * jax.lax.optimization_barrier(jax.random.normal(key, x.shape, x.dtype))
        cos, sin = jnp.cos(turn), jnp.sin(turn)
        heading = jnp.stack([cos * x - sin * y, sin * x + cos * y])
        return (position + speed * heading) % side, heading

    def polarisation(state):
        return jnp.linalg.norm(state[1].mean(axis=1))

    def lift(state, target):
        position, heading = state
        direction = unit(heading.mean(axis=1, keepdims=True))
        return position, unit(heading + (target - polarisation(state)) * direction)

    return movezoo.Simulator(start, step, polarisation, lift, span=(0.0, 1.0))


# %% [markdown]
# ## The model
#
# The rest is an ordinary NumPyro model. `Stationary` is the distribution of the summary in the long
# run, and it works out its density by simulation. `effort` sets the length of each simulation. We
# take a quarter of the usual, which is enough for one parameter.


# %%
def swarm(series: movezoo.Series, particles: int = 15):
    """The polarisation of a Vicsek swarm, seen at times far apart."""
    with movezoo.about("radians"):
        noise = numpyro.sample("noise", dist.Uniform(0.0, 2.0))
    radius = numpyro.sample("radius", dist.Uniform(0.0, 2.5))
    simulator = vicsek(noise, radius, particles)
    stationary = movezoo.Stationary(simulator, effort=0.25)
    numpyro.sample("polarisation", stationary, obs=series.values[:, 0])


# %% [markdown]
# ## Simulate, then fit
#
# Each of the 200 observations comes from a group of its own, so they are independent, as the
# likelihood assumes. Given a real recording, the fit keeps only frames that lie far enough apart,
# and says how many.
#
# **For your own group, give the file's name in place of `simulated`.**

# %%
simulated = movezoo.simulate(swarm, animals=1, fixes=200, noise=0.5, radius=1.0, seed=1)
series = movezoo.read_series(simulated, columns="polarisation")

# %% [markdown]
# More noise and a shorter radius both lower the polarisation, so the two trade off. We take the
# radius as known.

# %%
fit = movezoo.fit(swarm, series, radius=1.0)
print(fit)

figure = movezoo.plots.dynamics(fit)
figure.save("swarm.png")
figure

# %% [markdown]
# The interval for `noise` should hold the true 0.5. The panels show a run of the fitted swarm, the
# drift and diffusion of its polarisation, and the density that they imply over the observations.
# If that density misses the histogram, no value of the parameters makes your rules behave like your
# group.
#
# Save the two functions and their imports in a file, and the command takes them too. Leave out
# `--set` to free the radius:
#
#     movezoo fit my_models.py:swarm polarisation.csv --set radius=1 --out swarm
