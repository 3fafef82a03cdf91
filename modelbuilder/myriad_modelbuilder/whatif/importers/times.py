"""Dates and lengths of time, as schedulers, programs and spreadsheets spell them."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from myriad.units import parse_duration_s

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST_TEXT = 64

_TIME_OF_DAY = re.compile(
    r"(?:(?<=\d)t|(?<![\d:+-]))(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r" ?(?:([ap])\.?m\.?)? ?(z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?(?: utc)?(?!\d)"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_NUMERIC_DAY = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})")
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| ?days?,? ))?(\d{1,9}):([0-5]?\d):([0-5]?\d(?:[.,]\d+)?)")
_SHORT_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_ISO_SPAN = re.compile(r"p(\d+d)?(?:t((?:[\d.]+[hms])+))?")


def read_date(text: str) -> dict[str, float]:
    """Seconds since 1970, under `""` or, for a date such as 01/02/2024, under each possible order.

    A time with no zone is taken as UTC. Raises `ValueError` if the text is no date.
    """
    if (seconds := read_iso(text)) is not None:
        return {"": seconds}
    readings = {}
    if len(text) <= _LONGEST_TEXT:
        day, time_s = _without_time(" ".join(text.lower().split()))
        for order, (year, month, date) in _days(day).items():
            try:
                moment = datetime(year + 2000 * (year < 100), month, date)
            except ValueError:
                continue
            readings[order] = (moment - _EPOCH).total_seconds() + time_s
    if not readings:
        raise ValueError(f"{text[:40]!r} is not a date.")
    return readings


def read_iso(text: str) -> float | None:
    """Seconds since 1970 if the text is an ISO 8601 date with dashes, which is quick to read."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    since = moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)
    return since.total_seconds() if text[4] == "-" else None


def _without_time(text: str) -> tuple[str, float]:
    """The text of the day alone, and the seconds from its midnight in UTC."""
    if not (time := _TIME_OF_DAY.search(text)):
        return text, 0.0
    hour, minute, second, half, _, sign, zone_hours, zone_minutes = time.groups(default="")
    hours, seconds = int(hour), float(second.replace(",", ".") or 0)
    if hours > (12 if half else 24) or int(minute) > 59 or seconds >= 61:
        return "", 0.0
    if half:
        hours = hours % 12 + 12 * (half == "p")
    zone_s = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-60 if sign == "-" else 60)
    day = f"{text[: time.start()]} {text[time.end() :]}"
    return day, hours * 3600 + int(minute) * 60 + seconds - zone_s


def _days(text: str) -> dict[str, tuple[int, int, int]]:
    text = _WEEKDAY.sub("", text).strip(" ,").removesuffix(" at")
    if numeric := _NUMERIC_DAY.fullmatch(text):
        first, second, third = int(numeric[1]), int(numeric[3]), int(numeric[4])
        if len(numeric[1]) == 4:
            return {"": (first, second, third)}
        if numeric[2] == "." and len(numeric[4]) == 4:  # No locale puts the month first with dots.
            return {"": (third, second, first)}
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
        if numeric[2] == "-" and len(numeric[4]) <= 2:
            orders["ymd"] = (first, second, third)
        return orders
    words = re.findall(r"[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    numbers = [int(number) for number in re.findall(r"\d{1,4}", text)]
    if len(words) == 1 and words[0][:3] in _MONTHS and len(numbers) == 2:
        date, year = reversed(numbers) if numbers[0] > 31 else numbers
        return {"": (year, _MONTHS.index(words[0][:3]) + 1, date)}
    return {}


@lru_cache(maxsize=1024)
def read_span_s(text: str) -> float:
    """Read `1-02:03:04`, `1 days 02:03:04`, `1h30m` or `PT1H30M`; raises `ValueError`."""
    written = text.lower()
    if clock := _CLOCK.fullmatch(written):
        days, hours, minutes, seconds = clock.groups(default="0")
        whole_minutes = (int(days) * 24 + int(hours)) * 60 + int(minutes)
        return whole_minutes * 60 + float(seconds.replace(",", "."))
    if iso := _ISO_SPAN.fullmatch(written[:_LONGEST_TEXT]):
        written = "".join(iso.groups(default=""))
    try:
        return parse_duration_s(re.sub(r"(?<=\d),(?=\d{1,2}(?!\d))", ".", written))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a length of time.") from None


def read_short_clock(text: str) -> float | None:
    """`12:30` as 12.5, which may be hours or minutes; None for any other text."""
    clock = _SHORT_CLOCK.fullmatch(text)
    return int(clock[1]) + float(clock[2].replace(",", ".")) / 60 if clock else None
