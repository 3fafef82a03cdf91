"""Starting processes so that they keep to their limits, and none outlives its owner."""
