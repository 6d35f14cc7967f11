"""MCMC kernels that update the sequence of states, with the parameters held fixed."""
