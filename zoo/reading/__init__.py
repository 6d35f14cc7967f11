"""Read files and DataFrames as `Tracks` and `Series`."""
