"""How it is computed. Nothing here knows a model by name."""
