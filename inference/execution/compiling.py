"""Compiler options for XLA. They can be given only to an outermost `jax.jit`."""

NO_OPTIMISATION = {"xla_backend_optimization_level": 0}
"""For small programs, which take far longer to optimise than to run."""
LIGHT_OPTIMISATION = {"xla_backend_optimization_level": 1}
"""For programs that run a few dozen times. They compile in about a quarter less time."""
