"""Maps: the user's rasters and vector layers, coastlines and barriers, on the tracks' plane."""
