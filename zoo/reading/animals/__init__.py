"""Animal ids: work out which rows belong to which animal."""
