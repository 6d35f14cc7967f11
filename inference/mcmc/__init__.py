"""MCMC: the driver that runs every sampler's chains, and updates of the parameters."""
