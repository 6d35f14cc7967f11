"""Running JAX functions with little compiling: by NumPy, or from a cache of compiled code."""
