"""Questions that need no server: replays, imports, comparisons and the size of a fleet."""
