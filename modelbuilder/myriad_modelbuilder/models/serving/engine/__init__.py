"""Runs a model for many requests at once. Most of it loads torch, and so is for workers alone."""
