"""Setting aside, recovering and deleting a removed tenant's data."""
