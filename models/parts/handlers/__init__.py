"""What wraps any model: covariates, partial pooling, known states and further streams."""
