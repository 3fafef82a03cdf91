"""Commands that register, serve and route models."""
