"""Trays: the plain class that runs ranks, and the Ray actors that host it."""
