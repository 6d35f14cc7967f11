"""Warnings and notes about the data, the estimates and the decoded states."""
