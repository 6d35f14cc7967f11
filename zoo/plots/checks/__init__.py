"""Figures that check a model or its inference."""
