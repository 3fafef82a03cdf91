"""Mechanism: one face for all hardware, and the only owner of chips."""
