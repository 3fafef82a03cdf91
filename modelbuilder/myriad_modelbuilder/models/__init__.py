"""Real models: their registry, tuning, serving and routing."""
