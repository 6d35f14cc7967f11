"""Options for XLA."""

NO_OPTIMISATION = {"xla_backend_optimization_level": 0}
"""For small programs, which take far longer to optimise than to run. They cannot be nested."""
LIGHT_OPTIMISATION = {"xla_backend_optimization_level": 1}
"""For programs that run a few dozen times. They compile a quarter sooner, and cannot be nested."""
