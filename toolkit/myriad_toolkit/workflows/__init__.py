"""Checks and runs a workflow of blocks, without knowing their types."""
