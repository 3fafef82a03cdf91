"""A plan as the settings that start it, in each framework's own terms."""
