"""The parts that models are built from: state chains, emissions, priors and effect handlers."""
