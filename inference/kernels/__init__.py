"""Kernels: Markov moves on the sequence of states, with the parameters held still."""
