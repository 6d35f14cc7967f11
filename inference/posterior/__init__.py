"""Post-processing of draws: relabelling, diagnostics, importance sampling, sandwich intervals."""
