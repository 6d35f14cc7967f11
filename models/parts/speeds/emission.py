"""Each row's distributions of step and turn, from the states' speeds and straightness."""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import LogNormal, Normal, Uniform

from movezoo.models.parts.data import Tracks
from movezoo.models.parts.declare import about
from movezoo.models.parts.emissions.step_lengths import StepLength
from movezoo.models.parts.emissions.steps import POWERS, timed_steps
from movezoo.models.parts.speeds.distributions import Censored, SinhNormal, StraightTurn
from movezoo.models.parts.speeds.noise import step_noise

STRAIGHTEST = 0.93
"""The limit of straightness. Finer differences in heading tell of the receiver, not the animal."""
_BLUR = 0.4  # the least standard deviation of a short step, as a share of the resolution
_POWER_SD = 0.25  # standard deviation of a power that is not estimated
# The spread of the log steps and the straightness of an animal that stays still among noisy fixes.
_ERROR_SPREAD, _ERROR_STRAIGHTNESS = 0.8, -0.4


def steps_and_turns(
    tracks: Tracks,
    speed: Array,
    spread: Array,
    straightness: Array,
    wild_share: Array,
    error_radius: float,
) -> tuple[StepLength, StraightTurn]:
    """Allow for each step's duration and for its location error.

    A step of r usual intervals is r ** power times as long. If the durations vary enough, each
    state's `step_power` and one `turn_slope` are sampled. If not, the power follows from the
    straightness, and a step of an unusual duration gets wider distributions.

    Steps under an `error_radius` have one distribution in all states, and so do the turns beside
    them. Only how often they happen then tells of the state.
    """
    (steps, timing), (noise, metres, radius) = timed_steps(tracks), step_noise(tracks, error_radius)
    now, before = steps.duration[:, None], steps.duration_before[:, None]
    median, variance = speed * tracks.scales.interval, spread**2
    if timing.varied:
        with numpyro.plate("state", jnp.shape(speed)[-1]), about(example=(0.2, 0.8)):
            median *= jnp.exp(now * numpyro.sample("step_power", Uniform(*POWERS)))
        with about(example=(0.0, 0.0)):
            slope = numpyro.sample("turn_slope", Normal(0.0, 0.3))
        shift = slope * (now + before) / 2
        straightness = STRAIGHTEST * jnp.tanh(jnp.arctanh(straightness / STRAIGHTEST) + shift)
    elif not timing.even:
        # Two equal steps whose turn has the mean cosine c reach sqrt(2 + 2c) times as far as one.
        power = jnp.log2(jnp.maximum(2 + 2 * straightness, 1.0)) / 2
        median, variance = median * jnp.exp(power * now), variance + (_POWER_SD * now) ** 2
        straightness *= jnp.exp(-power * (now.clip(0) + before.clip(0)) / 4)
    if noise.length is not None:
        own, earlier = (x**2 / (x**2 + median**2) for x in (noise.length, noise.length_before))
        both = jnp.sqrt(own * earlier + 1e-12)
        straightness = straightness * (1 - own) * (1 - earlier) + _ERROR_STRAIGHTNESS * both
        median = jnp.hypot(median, noise.length)
        variance = (1 - own) * variance + own * _ERROR_SPREAD**2

    scale = jnp.sqrt(variance + (_BLUR * metres) ** 2 / (metres**2 + median**2))
    sound = jnp.where(noise.out | noise.back, 0.0, 1 - wild_share)
    wild = jnp.where(noise.back, 1.0, wild_share)  # one wild fix makes two wild steps
    lengths = SinhNormal(jnp.arcsinh(median / metres), scale, metres, sound, wild)
    if error_radius:
        with about("m", example=(error_radius / 4,) * 2):
            step = numpyro.sample("error_step", LogNormal(jnp.log(radius / 4), 1.0))
        error = SinhNormal(jnp.arcsinh(step / metres), _ERROR_SPREAD, metres, 0.99, 0.01)
        lengths = Censored(lengths, error, radius)
        straightness = jnp.where(noise.short_turn, _ERROR_STRAIGHTNESS, straightness)
    zero: Array | float = 0.0
    if timing.zeros:  # a step of zero is one that ends in its own cell of the coordinates' grid
        radius = jnp.maximum(tracks.scales.rounding * np.sqrt(12 / np.pi), metres / 1000)
        zero = jnp.minimum(radius * jnp.exp(lengths.log_prob(jnp.zeros(()))), 0.99)
    concentration = straightness * (2 - straightness**2) / (1 - straightness**2)  # Banerjee's
    turns = StraightTurn(concentration, jnp.where(noise.wild_turn, 1.0, wild_share))
    return StepLength(lengths, zero), turns
