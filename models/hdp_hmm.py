"""Hidden Markov models with a hierarchical Dirichlet process over their transitions."""

import numpyro

from movezoo.models.parts.conjugate.chains import open_markov
from movezoo.models.parts.conjugate.normal_wishart import gaussians
from movezoo.models.parts.conjugate.presets import preset_called
from movezoo.models.parts.data import Series


def hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """A Markov chain of normal measurements that chooses its own number of states."""
    _declare(series, most_states, preset, sticky=False, stateful=False)


def sticky_hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """As hdp-hmm, with a prior that favours staying in a state."""
    _declare(series, most_states, preset, sticky=True, stateful=False)


def stateful_hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """As sticky-hdp-hmm, with a concentration and a stickiness for each state."""
    _declare(series, most_states, preset, sticky=True, stateful=True)


def _declare(series: Series, states: int, preset: str, sticky: bool, stateful: bool) -> None:
    priors = preset_called(preset, states)
    z = numpyro.sample("states", open_markov(series, states, priors, sticky, stateful))
    gaussians(series, z, states, priors)
