"""Where behaviour happens: trips, stopovers, occurrence and home ranges."""
