"""Effect handlers that extend any model: covariates, random effects, known states and streams."""
