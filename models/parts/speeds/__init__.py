"""The steps and turns of `speed-hmm`, and how location error blurs them."""
