"""Positions: coordinates, location errors and projection to a plane."""
