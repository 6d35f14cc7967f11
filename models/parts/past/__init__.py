"""Emissions with a past: earlier observations, earlier states and a latent Gaussian state."""
