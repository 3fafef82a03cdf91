"""Commands that plan, replay and compare, without a server."""
