"""Inference: forward filters, optimisers, samplers and backends. None knows a model by name."""
