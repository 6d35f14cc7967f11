"""Chains of hidden states: Markov and semi-Markov, with their default priors."""
