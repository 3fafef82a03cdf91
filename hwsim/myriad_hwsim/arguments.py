"""Checks on what callers of the library pass to it."""

from collections.abc import Collection
from numbers import Integral

from myriad.errors import InvalidInput, suggest

LARGEST_COUNT = 2**31


def require_counts(owner: object, *names: str) -> None:
    """Raise `InvalidInput` unless each of these attributes is a whole number from 1."""
    for name in names:
        count = getattr(owner, name)
        # The layout search makes many layouts, and the second test is much slower than the first.
        is_whole = type(count) is int or isinstance(count, Integral)
        if not (is_whole and 1 <= count <= LARGEST_COUNT):
            raise InvalidInput(
                f"{name} is {count!r:.40}, but must be from 1 to {LARGEST_COUNT:,}, and whole."
            )


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InvalidInput(f"Unknown {name} {value!r:.40}. {suggest(str(value), choices)}")
