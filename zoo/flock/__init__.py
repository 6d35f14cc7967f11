"""A group as one: its order parameter, and who leads it."""
