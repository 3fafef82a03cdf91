"""The worked examples in docs/reference/scheduling.md."""

import pytest

from tests.builders import HOUR, Played, cluster, gang


@pytest.mark.parametrize(("late_s", "first"), [(12 * HOUR - 1, "high"), (12 * HOUR + 1, "low")])
def test_ageing_is_worth_two_steps_of_priority_after_twelve_hours(late_s, first):
    jobs = [
        gang("blocker", 8, "20h", preemptible=False),
        gang("low", 8),
        gang("high", 8, at=late_s, priority=2),
    ]
    assert Played(cluster(8), jobs)[first].start_s == 20 * HOUR


@pytest.mark.parametrize(("wanted", "evicted"), [(16, ["lesser"]), (40, [])])
def test_a_borrower_loses_only_the_job_that_its_quota_does_not_cover(wanted, evicted):
    tenants = [{"name": "borrower", "quota": 64}, {"name": "other", "quota": 16}]
    jobs = [
        gang("greater", 48, tenant="borrower", priority=1),
        gang("lesser", 32, tenant="borrower"),
        gang("waiting", wanted, at=1, tenant="other", priority=2),
    ]
    assert Played(cluster(80, tenants=tenants), jobs, until=60).preempted() == evicted
