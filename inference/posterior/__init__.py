"""What is done with draws: relabelling, diagnostics, reweighting and sandwich intervals."""
