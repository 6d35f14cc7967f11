"""Hidden Markov models with a hierarchical Dirichlet process (HDP) over their transitions.

    beta ~ Dirichlet(gamma / K, ..., gamma / K)        weights shared by the K = most_states states
    pi[k] ~ Dirichlet(alpha beta + kappa e[k])         transitions from state k
    mean[k], covariance[k] ~ NormalInverseWishart
    value ~ Normal(mean[k], covariance[k])

By default gamma ~ Gamma(3, 1), alpha ~ LogNormal(1, 1) and kappa ~ LogNormal(4, 1.5).
"""

import numpyro

from movezoo.models.parts.conjugate.chains import hdp_transitions, markov_chain
from movezoo.models.parts.conjugate.normal_wishart import gaussians
from movezoo.models.parts.conjugate.presets import preset_called
from movezoo.models.parts.data import Series


def hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """A Markov chain of normal measurements that chooses its own number of states."""
    priors = preset_called(preset, most_states)
    gamma = numpyro.sample("weight_concentration", priors.weight_concentration)
    alpha = numpyro.sample("transition_concentration", priors.transition_concentration)
    beta, pi = hdp_transitions(most_states, gamma, alpha, "stays")
    z = numpyro.sample("states", markov_chain(series, beta, pi))
    gaussians(series, z, most_states, priors)


def sticky_hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """As hdp-hmm, with a prior that favours staying in a state."""
    priors = preset_called(preset, most_states)
    kappa = numpyro.sample("stickiness", priors.stickiness)
    gamma = numpyro.sample("weight_concentration", priors.weight_concentration)
    alpha = numpyro.sample("transition_concentration", priors.transition_concentration)
    beta, pi = hdp_transitions(most_states, gamma, alpha, "stays", kappa)
    z = numpyro.sample("states", markov_chain(series, beta, pi))
    gaussians(series, z, most_states, priors)


def stateful_hdp_hmm(series: Series, most_states: int = 12, preset: str = "default") -> None:
    """As sticky-hdp-hmm, with a concentration and a stickiness for each state."""
    priors = preset_called(preset, most_states)
    with numpyro.plate("state", most_states):
        kappa = numpyro.sample("stickiness", priors.stickiness)
    gamma = numpyro.sample("weight_concentration", priors.weight_concentration)
    with numpyro.plate("state", most_states):
        alpha = numpyro.sample("transition_concentration", priors.transition_concentration)
    beta, pi = hdp_transitions(most_states, gamma, alpha, "stays", kappa)
    z = numpyro.sample("states", markov_chain(series, beta, pi))
    gaussians(series, z, most_states, priors)
