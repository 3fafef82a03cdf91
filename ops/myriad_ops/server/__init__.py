"""Assembling and running the server."""
