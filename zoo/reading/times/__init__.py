"""Times: parsing, time zones and the repair of clock faults."""
