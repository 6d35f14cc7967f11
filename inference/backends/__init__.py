"""Backends: each file has a function from a target to an estimate, and its `BACKEND`."""
