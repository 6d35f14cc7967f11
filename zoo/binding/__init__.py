"""Bind a model to its data, options, fixed values and priors."""
