"""The groups of a fit's DataTree, one subject to a file. `finish.py` lists them in order."""
