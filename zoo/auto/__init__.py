"""`fit auto`: choosing the model, the number of states and the time scale from the tracks."""
