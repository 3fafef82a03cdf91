"""Runs a model for many requests at once. Only workers import it, since it loads torch."""
