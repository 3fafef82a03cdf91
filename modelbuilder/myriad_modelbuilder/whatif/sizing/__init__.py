"""The cheapest serving fleet that meets a latency target."""
