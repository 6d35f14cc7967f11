"""The infinite-duration hidden Markov model of Dhir et al. (2017)."""

import numpyro

from movezoo.models.parts.conjugate.chains import open_bouts
from movezoo.models.parts.conjugate.lengths import any_lengths
from movezoo.models.parts.conjugate.normal_wishart import gaussians
from movezoo.models.parts.conjugate.presets import preset_called
from movezoo.models.parts.data import Series


def idhmm(
    series: Series,
    most_states: int = 12,
    preset: str = "default",
    base: str = "preset",
    fewest_steps: int = 0,
    most_steps: int = 0,
) -> None:
    """Bouts of normal measurements, where the data choose the states and their usual lengths."""
    _declare(series, most_states, preset, base, fewest_steps, most_steps, stateful=False)


def stateful_idhmm(
    series: Series,
    most_states: int = 12,
    preset: str = "default",
    base: str = "preset",
    fewest_steps: int = 0,
    most_steps: int = 0,
) -> None:
    """As idhmm, with concentrations of transitions and of lengths for each state."""
    _declare(series, most_states, preset, base, fewest_steps, most_steps, stateful=True)


def _declare(
    series: Series, states: int, preset: str, base: str, fewest: int, most: int, stateful: bool
) -> None:
    priors = preset_called(preset, states)
    lengths = any_lengths(states, priors, base, fewest, most, stateful)
    z = numpyro.sample("states", open_bouts(series, lengths, priors, stateful=stateful))
    gaussians(series, z, states, priors)
