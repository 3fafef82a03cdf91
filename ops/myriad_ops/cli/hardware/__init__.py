"""Commands that describe hardware and estimate its speed, without a server."""
