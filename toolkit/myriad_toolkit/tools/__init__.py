"""Tools: Python functions, MCP servers and HTTP calls, behind one interface."""
