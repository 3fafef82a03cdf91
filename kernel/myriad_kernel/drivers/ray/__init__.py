"""The `ray` driver: trays are machines that have joined, and chips are their devices."""
