"""Jobs' folders and cached files on a node."""
