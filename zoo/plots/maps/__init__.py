"""Maps of trips, occurrence and home ranges."""
