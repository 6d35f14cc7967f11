"""The distributions of observations given the state, with their default priors."""
