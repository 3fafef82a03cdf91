import pytest

from myriad.errors import InvalidInput
from myriad_ops.cli.admin.periods import period


@pytest.mark.parametrize(
    ("at", "starts_in", "duration", "problem"),
    [
        (None, None, "4h", "Say when it starts"),
        ("2027-03-01", "2h", "4h", "Say when it starts"),
        ("2027-03-01", None, None, "Say when it ends"),
        (None, "2", "4h", "--in: 2 needs a unit"),
        (None, "0", "1.5", "--for: 1.5 needs a unit"),
        ("2027-03-01 09:00-11:00", None, "2h", "could be two times"),
        ("2027-03-01 09:00 -17:00", None, "8h", "names no single time zone"),
    ],
)
def test_a_slip_that_would_stop_jobs_at_the_wrong_time_is_refused(at, starts_in, duration, problem):
    with pytest.raises(InvalidInput, match=problem):
        period(at, starts_in, duration, None)


def test_a_window_may_begin_now():
    now = {"at": None, "starts_in": 0, "duration": 90, "until": None}
    assert period(None, "0", "90s", None) == now
