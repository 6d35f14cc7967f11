"""Figures of the estimates and the decoded states."""
