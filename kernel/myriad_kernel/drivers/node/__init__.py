"""The machines that run jobs' processes: what the server knows of each, and what runs there."""
