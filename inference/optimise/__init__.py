"""Finding the posterior mode, and Laplace's approximation about it."""
