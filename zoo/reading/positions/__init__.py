"""The position of each fix, its error, and its place on a plane."""
