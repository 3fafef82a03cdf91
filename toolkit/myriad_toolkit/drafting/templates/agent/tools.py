"""A model sees each tool's name, types and docstring. The code runs in a process of its own."""

from datetime import date

from myriad_toolkit import tool


@tool
def days_between(first: date, last: date) -> int:
    """Count the days from one date to another."""
    return (last - first).days


@tool(changes_things=True)
def send_reminder(to: str, message: str) -> str:
    """Send someone a reminder."""
    # A person has approved this call. Put your own way of sending here.
    return f"Nothing is set up to send {to} this: {message}"
