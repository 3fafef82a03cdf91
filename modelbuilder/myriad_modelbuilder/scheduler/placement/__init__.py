"""Where a job goes: pure functions from free chips to chosen chips."""
