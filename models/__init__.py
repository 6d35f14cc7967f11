"""What is assumed: one file for each model."""
