"""The kernel's tables in SQLite, and their migrations."""
