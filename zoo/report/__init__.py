"""The page that presents a fit."""
