"""Policy: what runs where."""
