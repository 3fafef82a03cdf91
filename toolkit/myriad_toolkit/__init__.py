"""The tool layer: knowledge bases, apps and agents."""
