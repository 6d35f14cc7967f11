"""Code shared by the figures: style, axes, and data taken from a fit."""
