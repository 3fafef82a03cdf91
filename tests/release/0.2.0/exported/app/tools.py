
import os


def sign(text: str) -> str:
    """Sign a text."""
    return f"{text} {os.environ['WORD']}"
