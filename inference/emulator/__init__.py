"""A Gaussian process emulator of the log likelihood, and sampling on it."""
