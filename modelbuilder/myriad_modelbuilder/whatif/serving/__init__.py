"""A serving fleet in virtual time."""
