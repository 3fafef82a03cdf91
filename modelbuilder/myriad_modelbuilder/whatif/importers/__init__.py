"""A team's own files, read as traces of jobs and as clusters."""
