"""Backups, and forgetting old events."""
