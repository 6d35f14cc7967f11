"""Hidden semi-Markov models with a hierarchical Dirichlet process (HDP) over their transitions.

    beta ~ Dirichlet(gamma / K, ..., gamma / K)        weights shared by the K = most_states states
    pi[k] ~ Dirichlet(alpha beta), without entry k     the state that follows a bout of state k
    bout length ~ 1 + NegativeBinomial with mean dwell_excess[k] and shape dwell_shape[k]
    mean[k], covariance[k] ~ NormalInverseWishart
    value ~ Normal(mean[k], covariance[k])

By default gamma ~ Gamma(3, 1) and alpha ~ LogNormal(1, 1).
"""

import numpyro

from movezoo.models.parts.conjugate.chains import hdp_transitions, semi_markov_chain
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
    priors = preset_called(preset, most_states)
    lengths = family_lengths(most_states, priors, dwell, most_steps)
    gamma = numpyro.sample("weight_concentration", priors.weight_concentration)
    alpha = numpyro.sample("transition_concentration", priors.transition_concentration)
    beta, pi = hdp_transitions(most_states, gamma, alpha, "drops")
    z = numpyro.sample("states", semi_markov_chain(series, beta, pi, lengths))
    gaussians(series, z, most_states, priors)


def ied_hmm(
    series: Series,
    most_states: int = 12,
    preset: str = "default",
    dwell: str = "negative-binomial",
    most_steps: int = 0,
) -> None:
    """As hdp-hsmm, with each state's transitions drawn about the other states' weights alone."""
    priors = preset_called(preset, most_states)
    lengths = family_lengths(most_states, priors, dwell, most_steps)
    gamma = numpyro.sample("weight_concentration", priors.weight_concentration)
    alpha = numpyro.sample("transition_concentration", priors.transition_concentration)
    beta, pi = hdp_transitions(most_states, gamma, alpha, "rescales")
    z = numpyro.sample("states", semi_markov_chain(series, beta, pi, lengths))
    gaussians(series, z, most_states, priors)
