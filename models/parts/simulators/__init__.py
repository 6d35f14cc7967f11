"""Simulators of a group, and the stationary density that serves as their likelihood."""
