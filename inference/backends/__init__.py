"""Backends: each is one function from a target to an estimate."""
