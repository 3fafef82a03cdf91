"""The exceptions that Myriad raises, on the server and in clients alike."""

import difflib
from collections.abc import Iterable


class MyriadError(Exception):
    """Something failed. `reason` is stable and for programs; the message is for people."""

    reason = "INTERNAL"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        if reason is not None:
            self.reason = reason


class InvalidInput(MyriadError):
    """A spec, file or argument is wrong, and sending it again will not help."""

    reason = "INVALID_INPUT"


class NotFound(MyriadError):
    """The thing does not exist, or the caller may not know that it does."""

    reason = "NOT_FOUND"


class Conflict(MyriadError):
    """The request is well formed, but the present state does not allow it."""

    reason = "CONFLICT"


class Unauthenticated(MyriadError):
    """The token is missing or unknown."""

    reason = "UNAUTHENTICATED"


class PermissionDenied(MyriadError):
    """The token's role or tenant does not allow this."""

    reason = "PERMISSION_DENIED"


class Unavailable(MyriadError):
    """The server cannot be reached, or cannot serve just now. Trying again is safe."""

    reason = "UNAVAILABLE"


class Overloaded(MyriadError):
    """A queue or a limit is full. Trying again later is safe."""

    reason = "OVERLOADED"


class DeadlineExceeded(MyriadError):
    """The time allowed ran out. The request may still have taken effect."""

    reason = "DEADLINE_EXCEEDED"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    typed = word.lower()[:100]
    # A name that was cut short is likelier than a slip to another one.
    longer = [choice for choice in by_lower if choice.startswith(typed)]
    near = difflib.get_close_matches(typed, longer, n=1)
    if near := near or difflib.get_close_matches(typed, by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    if not by_lower:
        return "There are none to choose from."
    shown = list(by_lower.values())
    return f"Choose from: {', '.join(shown[:40])}{', …' if len(shown) > 40 else ''}."
