"""Files, and batches of requests that are answered when the models have room."""
