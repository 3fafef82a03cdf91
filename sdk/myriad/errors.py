"""The exceptions that Myriad raises, on the server and in clients alike."""

from collections.abc import Iterable

from myriad.typos import typo_of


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


class InvalidValue(InvalidInput, ValueError):
    """From a spec's constructor, where Python and pydantic expect a `ValueError`."""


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
    """A sentence that offers the choice which was mistyped, or else lists the choices."""
    shown = sorted(choices)
    if meant := typo_of(word, shown):
        return f"Did you mean {meant!r}?"
    if not shown:
        return "There are none to choose from."
    return f"Choose from: {', '.join(shown[:40])}{', …' if len(shown) > 40 else ''}."
