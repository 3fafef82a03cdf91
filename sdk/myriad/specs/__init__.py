"""What users ask for: jobs and clusters. These classes alone define defaults and validation."""
