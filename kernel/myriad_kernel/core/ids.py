"""Ids as callers write them, such as `job-12`."""

import re

from myriad.errors import NotFound


def number_in(resource_id: str, kind: str) -> int:
    """12 for `job-12`, or for `12`."""
    digits = resource_id.strip().lower().removeprefix(f"{kind}-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 18):
        raise not_found(resource_id, kind)
    return int(digits)


def not_found(resource_id: str, kind: str) -> NotFound:
    problem = (
        f"There is no {kind} with the id {resource_id[:80]!r}. `myriad {kind}s` lists their ids."
    )
    if kind == "job" and re.fullmatch(r"sweep-[0-9]{1,17}", resource_id):
        problem = f"Name one job, not a sweep. `myriad jobs {resource_id}` lists its jobs."
    return NotFound(problem, f"{kind.upper()}_NOT_FOUND")
