"""What a spent budget holds back. `tests/ops/server/test_calendar.py` spends one in a server."""

import pytest

from myriad.errors import Conflict, InvalidInput
from myriad.resources import Cause, Refusal
from myriad.specs.loading import load_cluster
from myriad_kernel.budgets import check_prices
from myriad_kernel.core.host import BudgetNotice
from tests.builders import Hosted, cluster

SPENT = BudgetNotice("Spent.", Refusal(cause=Cause.BUDGET, message="it is spent."))
TENANTS = [{"name": "lab", "quota": 16}, {"name": "other", "quota": 16}]


def notify(host, **notices):
    host.kernel.handle_budgets(notices, True, host.now_s)
    host.settle()


def test_a_job_that_has_started_runs_again_after_a_preemption_and_a_new_one_waits():
    host = Hosted(tenants=TENANTS)
    started, queued = (host.submit("gang", "lab", chips=chips) for chips in (32, 8))
    notify(host, lab=SPENT)
    owner = host.submit("gang", "other", chips=16)
    host.settle()
    assert (started.state, queued.state, owner.state) == ("pending", "pending", "running")
    assert host.why(queued).refusal.cause == "budget"
    host.kernel.cancel(owner, "test", host.now_s)
    host.settle()
    assert (started.state, queued.state) == ("running", "pending")
    host.kernel.cancel(started, "test", host.now_s)
    host.settle()
    assert queued.state == "pending"
    notify(host, lab=BudgetNotice("Nearly."))
    assert queued.state == "running"


def test_a_service_keeps_its_replicas_and_gains_none():
    host = Hosted(tenants=TENANTS)
    service = host.submit("serve", "lab", replicas=2)
    notify(host, lab=SPENT)
    host.kernel.scale(service, 3, "", host.now_s)
    host.settle()
    assert len(service.working_leases) == 2
    larger = host.kernel.admit("lab", service.spec.model_copy(update={"replicas": 3}))
    with pytest.raises(Conflict, match="cannot grow"):
        host.kernel.update(service, larger, "test", host.now_s)
    notify(host)
    assert len(service.working_leases) == 3


def budget(written):
    tenants = [{"name": "lab", "monthly_budget": written}]
    return load_cluster(cluster(32, tenants=tenants)).tenants[0].monthly_budget


def test_budgets_as_people_write_them():
    assert budget("$20,000") == budget({"Cost": "20k", "warn at": "80 %"})
    assert budget({"chip-hours": "5,000"}).chip_hours == 5000


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        (5000, "needs a unit"),
        ({}, "missing"),
        ({"cost": 1, "warn_at": 80}, "warn_at: .* like 80%"),
        ({"cost": 5, "000": None}, "a comma has split a number"),
    ],
)
def test_a_budget_that_could_mean_two_things_is_refused(written, problem):
    with pytest.raises(InvalidInput, match=problem):
        budget(written)


@pytest.mark.parametrize(
    ("terms", "problem"),
    [({"budget": 5}, "mean 'monthly_budget'"), ({"max_time_limit": 48}, "48s is under 5 minutes")],
)
def test_a_slip_in_a_tenants_terms_is_named(terms, problem):
    with pytest.raises(InvalidInput, match=problem):
        load_cluster(cluster(32, tenants=[{"name": "lab", **terms}]))


def test_a_budget_of_money_is_refused_where_hours_have_no_price():
    def check(price, budget, **terms):
        pool = {"name": "a", "system": "kunlun-64", "chips": 64, "price_per_chip_hour": price}
        tenant = {"name": "lab", "monthly_budget": budget, **terms}
        check_prices(load_cluster({"pools": [pool], "tenants": [tenant]}))

    with pytest.raises(InvalidInput, match="pool a has no price"):
        check(None, {"cost": 100})
    check(0, {"cost": 100})
    check(None, {"cost": 100, "chip_hours": 100})
    check(None, {"cost": 100}, limit={"a": 0})
