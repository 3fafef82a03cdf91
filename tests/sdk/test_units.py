import math
import random

import pytest

from myriad.units import format_duration, parse_bytes, parse_count, parse_duration_s
from tests.sdk.fuzzing import changed_texts

WRITTEN = {
    parse_duration_s: {"90s": 90, "2 H": 7200, "3d": 259200, "1-12:00:00": 129600, "1h 30m": 5400},
    parse_count: {
        "10,240": 10240,
        "1.5e9": 15 * 10**8,
        "1,400B": 14 * 10**11,
        "9" * 18: 10**18 - 1,
    },
    parse_bytes: {"4GB": 4 * 10**9, "512 MiB": 2**29, "1.5g": 15 * 10**8, "1,024 KiB": 2**20},
}


@pytest.mark.parametrize("parse", WRITTEN)
def test_numbers_read_exactly_as_people_write_them(parse):
    assert {text: parse(text) for text in WRITTEN[parse]} == WRITTEN[parse]


@pytest.mark.parametrize("parse", WRITTEN)
@pytest.mark.parametrize("text", ["", "-1", "nan", "1,5", "0,500", "1,0245", "1" * 70 + "m"])
def test_doubtful_numbers_are_refused(parse, text):
    with pytest.raises(ValueError, match="Write it like"):
        parse(text)


@pytest.mark.parametrize("parse", WRITTEN)
def test_damaged_text_gives_a_sane_number_or_a_value_error(parse):
    for text in changed_texts(list(WRITTEN[parse]), 3000):
        try:
            assert 0 <= parse(text) < 1e200
        except ValueError as error:
            assert "Write it like" in str(error)


def test_a_printed_duration_reads_back():
    rng = random.Random(0)
    for seconds in (10 ** rng.uniform(-3, 8) for _ in range(1000)):
        assert parse_duration_s(format_duration(seconds)) == pytest.approx(seconds, rel=0.03)
    assert [format_duration(it) for it in (3599.8, math.inf)] == ["1h", "∞"]
