"""Rewriting weights, a few rows at a time. All of it runs in a child of the server."""
