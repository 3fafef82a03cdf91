"""The built-in types of block."""
