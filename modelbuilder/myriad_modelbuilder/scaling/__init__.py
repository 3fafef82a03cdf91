"""Scaling a serving job: one autoscaler, for live replicas and for a simulated fleet."""
