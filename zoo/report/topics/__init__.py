"""Sections of the report that only some fits have."""
