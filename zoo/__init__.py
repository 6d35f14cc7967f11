"""Behavioural states from animal tracks."""
