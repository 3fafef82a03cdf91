"""The dates that a request for usage asks about. Months are those of the cluster's zone."""

import math
import re
import time
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from myriad.dates import format_date, format_month, month_of, parse_date_unix_s
from myriad.errors import InvalidInput
from myriad_kernel.core.clock import Span

_MONTH = re.compile(r"\d{4}-\d\d?", re.ASCII)
_LATEST_UNIX_S = 1e11


def dates_in(request: Any, zone: tzinfo | None) -> Span:
    """From its `month`, or its `from_unix_s` and `to_unix_s`."""
    edges = {"from_unix_s": -math.inf, "to_unix_s": math.inf}
    given = {name: getattr(request, name) for name in edges if request.HasField(name)}
    if request.month:
        if given:
            raise InvalidInput("month: give a month or dates, not both.")
        return _month(request.month, zone)
    for name in (name for name, value in given.items() if not abs(value) < _LATEST_UNIX_S):
        raise InvalidInput(f"{name}: should be a date in Unix seconds, not {given[name]}.")
    first, last = (edges | given).values()
    if last < first:
        start, end = (format_date(each, zone) for each in (first, last))
        raise InvalidInput(f"The period would end at {end}, before its start at {start}.")
    return first, last


def months_in(dates: Span, known: Span, zone: tzinfo | None) -> Iterator[tuple[str, Span]]:
    """The part of `dates` in each month that `known` touches, with the month's name."""
    start, last = max(dates[0], known[0], 0.0), min(dates[1], known[1])
    while start < last:
        first, end = month_of(start, zone)
        yield format_month(start, zone), (max(first, dates[0]), min(end, dates[1]))
        start = end


def _month(name: str, zone: tzinfo | None) -> Span:
    if (word := name.lower()) in ("this", "last"):
        month = month_of(time.time(), zone)
        return month if word == "this" else month_of(month[0] - 1, zone)
    try:
        if _MONTH.fullmatch(name):
            return month_of(parse_date_unix_s(name, zone=zone), zone)
    except ValueError as error:
        raise InvalidInput(f"month: {error}.") from None
    raise InvalidInput(f"month: {name[:40]!r} is not a month. Write it like 2027-03 or last.")
