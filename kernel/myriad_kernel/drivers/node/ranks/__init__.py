"""One rank of a job on its node: its program, setup, output, reports and sessions."""
