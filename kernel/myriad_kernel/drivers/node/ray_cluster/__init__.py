"""Starting Ray or connecting to it, so that it contacts only the cluster's own machines."""
