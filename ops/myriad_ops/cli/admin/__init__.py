"""Commands that run the cluster."""
