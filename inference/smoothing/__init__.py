"""Kalman smoothing and sampling of the path between fixes."""
