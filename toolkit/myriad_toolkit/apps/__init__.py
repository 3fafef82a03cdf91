"""Deployed apps: their specs, their versions and their runs."""
