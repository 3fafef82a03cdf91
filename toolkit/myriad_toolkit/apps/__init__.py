"""Apps: workflows of blocks, their versions, and their runs."""
