"""Conjugate priors for the models that choose their number of states."""
