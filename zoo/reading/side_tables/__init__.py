"""Further tables whose columns join the data."""
