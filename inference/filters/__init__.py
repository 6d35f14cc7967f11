"""Forward filters, which sum out the hidden states, sample them and find the Viterbi path."""
