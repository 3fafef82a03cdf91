"""Real serving: replicas, and the gateway in front of them."""
