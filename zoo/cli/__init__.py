"""The `movezoo` command. Its modules import JAX only once a command runs."""
