"""Apps and agents written in Python. A builder gives the same spec as the YAML file would."""
