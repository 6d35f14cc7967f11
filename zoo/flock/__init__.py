"""Collective movement: a group's order parameter and leadership."""
