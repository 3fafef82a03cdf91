"""Metrics, and checks of health and readiness."""
