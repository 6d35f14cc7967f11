"""Which rows belong to which animal."""
