"""A finished fit: its tables, its files, and comparisons with other fits."""
