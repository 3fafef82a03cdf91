"""How many replicas a serving job should have, live or in a simulated fleet."""
