"""Fits the estimators' constants to published measurements, and reports the held-out error."""
