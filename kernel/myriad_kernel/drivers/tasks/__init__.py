"""Real work: worker actors on the host, each tied to a lease."""
