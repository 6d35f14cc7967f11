"""One scale for all models of movement: the density of the positions."""
