"""Files and tables in, `Tracks` and `Series` out."""
