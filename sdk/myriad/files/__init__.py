"""Reading the files that people write: text, YAML and JSON documents, and tables."""
