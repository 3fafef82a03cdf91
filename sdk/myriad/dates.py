"""Dates as people write and read them. Everywhere else a date is Unix seconds, and so UTC.

A `zone` of None is the local zone of this process.
"""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

GivenDate = str | date | float

_FIRST_YEAR, _LAST_YEAR = 1970, 2999
_LONGEST_TEXT = 80
# A smaller number is more likely a year or `20270301` than a time before 1973.
_PLAUSIBLE_UNIX_S = (1e8, datetime(_LAST_YEAR + 1, 1, 1, tzinfo=UTC).timestamp())
_DATE = re.compile(
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?)"
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<part>[.,]\d+)?)?)?)?"
    r"(?:\s*(?P<zone>[A-Za-z].*)|(?(hour)\s*|\s+)(?P<offset>[+-].*))?",
    re.ASCII | re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", re.ASCII | re.IGNORECASE)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_TWO_TIMES = re.compile(r"\S+ (\d\d?):\d\d-(\d\d?):\d\d", re.ASCII)
_EXAMPLES = "2027-03-01, 2027-03-01 09:00 or 2027-03-01T09:00+01:00"


def parse_date_unix_s(given: GivenDate, *, end: bool = False, zone: tzinfo | None = None) -> float:
    """Read `2027-03`, `2027-03-01` or `2027-03-01 09:00`, then perhaps `Z`, `+01:00` or a zone.

    A month or a day means its first moment, or with `end` the first moment after it. Python's
    dates are read as their text would be, and a number is Unix seconds.
    """
    if isinstance(given, date):
        given = given.isoformat()
    if not isinstance(given, str):
        earliest, latest = _PLAUSIBLE_UNIX_S
        if isinstance(given, int | float) and earliest <= given < latest:
            return float(given)
        raise ValueError(f"{given!r:.{_LONGEST_TEXT}} is not a date. Write it like {_EXAMPLES}")
    text = " ".join(given.split())
    shown = repr(text[:_LONGEST_TEXT])
    if not (len(text) <= _LONGEST_TEXT and (parts := _DATE.fullmatch(text))):
        problem = "could be day first or month first" if _YEAR_LAST.match(text) else "is not a date"
        raise ValueError(f"{shown} {problem}. Write it like {_EXAMPLES}")
    if (hours := _TWO_TIMES.fullmatch(text)) and int(hours[1]) < int(hours[2]):
        raise ValueError(
            f"{shown} could be two times or a time with its zone. Give one time, and put a space "
            "before a zone"
        )
    if stated := parts["zone"] or parts["offset"]:
        zone = parse_zone(stated)
    written = _without_zone(parts, shown)
    if parts["hour"]:
        return _only_moment(written.replace(tzinfo=zone), shown)
    if end:
        written = written + timedelta(days=1) if parts["day"] else _next_month(written)
    return _day_start_unix_s(written, zone)


@lru_cache
def parse_zone(text: str) -> tzinfo:
    """Read `Z`, `UTC`, `+01:00` or `Europe/Berlin`. `CST` and `IST` each mean several zones."""
    if text.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if offset := _OFFSET.fullmatch(text):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        # No zone lies further out, so `09:00 -17:00` is a span of time.
        if ahead <= timedelta(hours=14 if offset[1] == "+" else 12):
            return timezone(ahead if offset[1] == "+" else -ahead)
    if text.lower() in ("am", "pm"):
        raise ValueError("the clock has 24 hours here. Write 9:00 pm as 21:00")
    for name in available_timezones() if "/" in text else ():
        if name.lower() == text.lower():
            return ZoneInfo(name)
    raise ValueError(
        f"{text[:_LONGEST_TEXT]!r} names no single time zone. "
        "Write it like UTC, +01:00 or Europe/Berlin"
    )


def month_of(unix_s: float, zone: tzinfo | None = None) -> tuple[float, float]:
    """The first moments of the calendar month that holds `unix_s`, and of the next."""
    now = datetime.fromtimestamp(unix_s // 1, zone)
    first = datetime(now.year, now.month, 1)
    return _day_start_unix_s(first, zone), _day_start_unix_s(_next_month(first), zone)


def format_date(
    unix_s: float, zone: tzinfo | None = None, *, seconds: bool = False, offset: bool = True
) -> str:
    """`2027-03-01 09:00 +01:00`, which can be typed back."""
    moment = _in_zone(unix_s, zone)
    ahead = moment.isoformat(timespec="seconds")[19:] if moment.utcoffset() else "UTC"
    return f"{moment:%Y-%m-%d %H:%M}" + f":{moment:%S}" * seconds + f" {ahead}" * offset


def format_month(unix_s: float, zone: tzinfo | None = None) -> str:
    return f"{_in_zone(unix_s, zone):%Y-%m}"


def _in_zone(unix_s: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC).astimezone(zone)


def _without_zone(parts: re.Match[str], shown: str) -> datetime:
    year, month, day = (int(parts[name] or 1) for name in ("year", "month", "day"))
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if not _FIRST_YEAR <= year <= _LAST_YEAR:
        raise ValueError(f"{shown} is not in the years {_FIRST_YEAR} to {_LAST_YEAR}")
    try:
        written = datetime(year, month, day, hour, minute, second)
    except ValueError as error:
        raise ValueError(f"{shown} is not on the calendar: {error}") from None
    return written + timedelta(seconds=float("0" + (parts["part"] or "").replace(",", ".")))


def _only_moment(written: datetime, shown: str) -> float:
    # These differ only where the clocks change: by the offset before, and by the one after.
    before, after = (written.replace(fold=fold).timestamp() for fold in (0, 1))
    if before == after:
        return before
    choices = " or ".join(format_date(each, written.tzinfo) for each in sorted((before, after)))
    if before > after:
        raise ValueError(f"{shown} does not exist, as the clocks go forward then. Write {choices}")
    raise ValueError(f"{shown} comes twice, as the clocks go back then. Write {choices}")


def _day_start_unix_s(day: datetime, zone: tzinfo | None) -> float:
    """Where the clocks skip midnight, that is the moment at which they do."""
    return day.replace(tzinfo=zone).timestamp()


def _next_month(first: datetime) -> datetime:
    return (first + timedelta(days=32)).replace(day=1)
