"""Describing decoded states from the tracks themselves, whatever model found them."""
