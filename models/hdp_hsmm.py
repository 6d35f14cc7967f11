"""Semi-Markov models with open-ended states and a family for the lengths of their bouts."""

import numpyro

from movezoo.models.parts.conjugate.chains import open_bouts
from movezoo.models.parts.conjugate.dirichlet_process import Kind
from movezoo.models.parts.conjugate.lengths import family_lengths
from movezoo.models.parts.conjugate.normal_wishart import gaussians
from movezoo.models.parts.conjugate.presets import preset_called
from movezoo.models.parts.data import Series


def hdp_hsmm(
    series: Series,
    most_states: int = 12,
    preset: str = "default",
    dwell: str = "negative-binomial",
    most_steps: int = 0,
) -> None:
    """Bouts of normal measurements with lengths from one family, in as many states as needed."""
    _declare(series, most_states, preset, dwell, most_steps, "drops")


def ied_hmm(
    series: Series,
    most_states: int = 12,
    preset: str = "default",
    dwell: str = "negative-binomial",
    most_steps: int = 0,
) -> None:
    """As hdp-hsmm, with each state's transitions drawn about the other states' weights alone."""
    _declare(series, most_states, preset, dwell, most_steps, "rescales")


def _declare(series: Series, states: int, preset: str, dwell: str, most: int, kind: Kind) -> None:
    priors = preset_called(preset, states)
    lengths = family_lengths(states, priors, dwell, most)
    z = numpyro.sample("states", open_bouts(series, lengths, priors, kind))
    gaussians(series, z, states, priors)
