"""Fixes that are not an animal's movement."""
