"""Agents, on Pydantic AI."""
