"""How the work is divided among windows, threads, devices and processes, and checkpointed."""
