"""Knowledge bases: documents, cut into passages that can be searched."""
