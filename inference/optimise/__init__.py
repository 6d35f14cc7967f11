"""Optimisation: finding the posterior mode, and the Laplace approximation about it."""
