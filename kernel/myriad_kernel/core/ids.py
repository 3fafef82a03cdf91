"""Ids as callers write them, such as `job-12`."""

from myriad.errors import NotFound


def number_in(resource_id: str, kind: str) -> int:
    """12 for `job-12`, or for `12`."""
    digits = resource_id.strip().lower().removeprefix(f"{kind}-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 18):
        raise not_found(resource_id, kind)
    return int(digits)


def not_found(resource_id: str, kind: str) -> NotFound:
    return NotFound(
        f"There is no {kind} with the id {resource_id[:80]!r}. `myriad {kind}s` lists their ids.",
        f"{kind.upper()}_NOT_FOUND",
    )
