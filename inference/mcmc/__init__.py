"""The driver of every Markov chain, and moves on the parameters."""
