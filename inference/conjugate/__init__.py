"""Sampling for models whose large parameters are conjugate to their sequence of states."""
