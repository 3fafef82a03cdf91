import random
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from myriad.dates import format_date, format_month, month_of, parse_date_unix_s
from myriad.errors import InvalidInput
from myriad.files.documents import read_document
from myriad.validation import Date, EndDate, Spec
from tests.zones import local_zone


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def in_berlin():
    with local_zone("Europe/Berlin"):
        yield


@pytest.mark.parametrize(
    "given",
    [
        *("2027-03-01 09:00", " 2027-3-1T9:00:00 ", "2027/03/01, 09:00", "2027-03-01t08:00z"),
        *("2027-03-01 08:00 UTC", "2027-03-01T03:00-05:00", "2027-03-01 03:00:00.00 -5"),
        *("2027-03-01 13:30+0530", "2027-03-01 16:00 asia/shanghai", "2027-03-01 16:00 UTC+8"),
        *("2027-03-01 -08:00", datetime(2027, 3, 1, 9), datetime(2027, 3, 1, 8, tzinfo=UTC)),
        *("2027-03-01\N{NO-BREAK SPACE}09:00", "2027-03-01 05:00-03:00", utc(2027, 3, 1, 8)),
    ],
)
def test_one_moment_as_people_write_it(given):
    assert parse_date_unix_s(given) == utc(2027, 3, 1, 8)


def test_a_day_or_a_month_has_a_start_and_an_end():
    assert parse_date_unix_s(date(2027, 3, 28)) == utc(2027, 3, 27, 23)
    assert parse_date_unix_s("2027-03-28", end=True) == utc(2027, 3, 28, 22)
    assert parse_date_unix_s("2027-12", end=True) == utc(2027, 12, 31, 23)
    assert parse_date_unix_s("2027-03-01 09:00", end=True) == utc(2027, 3, 1, 8)
    assert month_of(utc(2027, 2, 28, 23)) == (utc(2027, 2, 28, 23), utc(2027, 3, 31, 22))


def test_a_day_whose_midnight_is_skipped_starts_when_the_clocks_change():
    assert parse_date_unix_s("2027-03-14 America/Havana") == utc(2027, 3, 14, 5)
    with local_zone("America/Havana"):
        assert parse_date_unix_s("2027-03-14") == utc(2027, 3, 14, 5)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ("03/04/2027", "day first or month first"),
        ("2027-03-28 02:30", r"does not exist.*01:30 \+01:00 or 2027-03-28 03:30 \+02:00"),
        ("2027-10-31 02:30", r"comes twice.*02:30 \+02:00 or 2027-10-31 02:30 \+01:00"),
        ("2027-11-07 01:30 America/New_York", "comes twice"),
        ("2027-02-29", "not on the calendar"),
        ("2027-03-01 09:00 CST", "no single time zone"),
        ("2027-03-01 09:00 Mars/Olympus", "no single time zone"),
        ("2027-03-01 9:00 PM", "24 hours"),
        ("9999-12-31", "not in the years"),
        *((each, "not a date") for each in ("", "soon", "2027-03-01-05", "9" * 10**6)),
        *((each, "not a date") for each in (2027, 20270301, True, float("nan"), [])),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_no_single_moment_is_refused(given, problem):
    with pytest.raises(ValueError, match=problem):
        parse_date_unix_s(given)


def test_shown_dates_read_back_and_lie_in_their_month():
    draw = random.Random(1)
    for name in ("UTC", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"):
        for unix_s in (draw.randrange(1_700_000_000, 2_000_000_000) for _ in range(200)):
            zone = ZoneInfo(name)
            assert parse_date_unix_s(format_date(unix_s, zone, seconds=True)) == unix_s
            start, end = month_of(unix_s, zone)
            months = [format_month(each, zone) for each in (start - 1, start, unix_s, end - 1, end)]
            assert months[0] < months[1] == months[2] == months[3] < months[4]


def test_dates_in_a_file(tmp_path):
    class Period(Spec):
        at: Date
        until: EndDate

    path = tmp_path / "period.yaml"
    path.write_text("at: 2027-03-01 09:00:00\nuntil: 2027-03-01\n")
    period = read_document(path).validate(Period)
    assert (period.at, period.until) == (utc(2027, 3, 1, 8), utc(2027, 3, 1, 23))
    assert Period.model_validate_json(period.model_dump_json()) == period

    path.write_text("at: 2027-03-01\nuntil: 01.04.2027\n")
    with pytest.raises(InvalidInput, match=r"period.yaml:2: until: .*day first"):
        read_document(path).validate(Period)
