"""The time of each row, its zone, and the faults of clocks."""
