"""Path prediction from a stored fit: smoothed positions, sampled paths and distances."""
