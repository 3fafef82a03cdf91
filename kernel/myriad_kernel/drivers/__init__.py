"""What runs the leases."""
