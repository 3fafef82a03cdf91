"""An app as a folder that runs by itself."""
