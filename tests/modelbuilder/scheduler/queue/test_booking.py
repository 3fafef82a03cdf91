"""Reservations of chips for a tenant."""

import pytest

from myriad import Conflict, HoldSpec, InvalidInput, ReservationSpec
from myriad.specs.loading import load_cluster
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.reconfigure import without_node
from myriad_modelbuilder.scheduler.booking import reserve
from tests.builders import GB, HOUR, Hosted, Played, cluster, gang

TENANTS = [{"name": "x"}, {"name": "kid", "parent": "x"}, {"name": "y", "quota": 32}]


def booking(chips, **fields):
    return {"tenant": "x", "chips": chips, "starts_in": "2h", "duration": "3h"} | fields


def played(jobs, chips=32, until=None):
    spec = cluster(32, tenants=TENANTS)
    return Played(spec, jobs, until, reservations=[booking(chips)])


def test_the_chips_are_lent_until_it_begins_and_come_back_when_it_ends():
    jobs = [gang("lent", 32, "9h", tenant="y"), gang("own", 32, at="1h", tenant="kid")]
    run = played(jobs, until=1.5 * HOUR)
    why = run.why("own")
    assert "reservation-1 keeps 32 chips for its tenant" in why.summary
    assert (run["lent"].start_s, why.estimated_start_s) == (0, 2 * HOUR)
    run.go(until=4 * HOUR)
    why = run.why("lent")
    assert (why.refusal.cause, why.estimated_start_s) == ("reservation", 5 * HOUR)
    assert why.sent_back == "Stopped for reservation-1."
    assert "kept for another tenant until 5h into the replay, by reservation-1" in why.summary
    run.go()
    assert (run["own"].start_s, run["lent"].running.start_s) == (2 * HOUR, 5 * HOUR)


def test_a_job_that_cannot_be_stopped_borrows_only_if_it_ends_in_time():
    firm = {"tenant": "y", "preemptible": False}
    run = played([gang("long", 16, "3h", **firm), gang("short", 16, "1h", **firm)], until=60)
    why = run.why("long")
    assert why.refusal.cause == "reservation"
    assert "make it preemptible, or give it a time limit of at most 1h 59m" in why.summary
    run.go()
    assert (run["short"].start_s, run["long"].start_s) == (0, 5 * HOUR)


def test_each_side_takes_the_chips_that_it_can_keep():
    jobs = [
        gang("stranger", 8, "9h", tenant="y"),
        gang("own", 16, at="3h", tenant="x"),
        gang("later", 8, at="3.5h", tenant="y"),
    ]
    run = played(jobs, chips=16)
    assert (run.preempted(), run["later"].start_s) == ([], 3.5 * HOUR)


def test_a_stranger_that_waits_for_the_chips_neither_reclaims_them_nor_keeps_them_idle():
    jobs = [
        gang("first", 16, "9h", at="2h", tenant="x"),
        gang("stranger", 32, at="3h", tenant="y", priority=9),
        gang("second", 16, "9h", at="4h", tenant="x"),
    ]
    run = played(jobs, until=4.5 * HOUR)
    assert (run.preempted(), run["second"].start_s) == ([], 4 * HOUR)
    run.go()
    assert run["stranger"].start_s == 5 * HOUR


def test_two_share_a_tray_and_later_ones_take_the_same_chips():
    bookings = [booking(12), booking(4, tenant="y"), booking(16, starts_in="5h")]
    spec = cluster(16, tenants=[{"name": "x"}, {"name": "y"}])
    first, second, third = Played(spec, [], 0, reservations=bookings).state.hold_chips.values()
    assert (first & second, first | second) == (0, third)
    with pytest.raises(InvalidInput, match=r"Only 4 of the 16 chips .* by reservation-1"):
        Played(spec, [], reservations=[booking(12), booking(5)])


def book(host, chips, **fields):
    return reserve(host.kernel, ReservationSpec(**booking(chips, **fields)), host.now_s)


def test_it_takes_idle_chips_first_and_none_that_cannot_be_freed():
    host = Hosted(24, tenants=[{"name": "x", "limit": 24}, {"name": "y", "quota": 8}])
    firm, _ = (host.submit("gang", "y", chips=8, preemptible=it) for it in (False, True))
    with pytest.raises(Conflict, match=f"Only 16 .* {firm.id} cannot be stopped"):
        book(host, 24)
    with pytest.raises(Conflict, match="limited to 24 chips"):
        book(host, 25)
    assert not host.state.hold_chips[book(host, 8).number] & host.state.leased
    with pytest.raises(Conflict, match="myriad unreserve reservation-1"):
        host.kernel.reconfigure(load_cluster(cluster(24, tenants=[{"name": "y", "quota": 8}])))


def test_it_stops_a_small_job_rather_than_a_large_one_and_spares_the_tenants_own():
    host = Hosted(40, tenants=[{"name": "x"}, {"name": "y"}])
    jobs = [host.submit("gang", name, chips=n) for name, n in (("x", 8), ("y", 16), ("y", 8))]
    assert host.state.holders(host.state.hold_chips[book(host, 16).number]) == [jobs[2]]


def test_borrowers_are_stopped_early_enough_to_have_their_grace_before_it_begins():
    host = Hosted(16, tenants=[{"name": "x"}, {"name": "y"}])
    book(host, 16)
    slow, quick = (host.submit(tenant="y", chips=8, grace=it) for it in (90, 10))
    states = []
    while host.now_s < 2 * HOUR:
        host.now_s = host.kernel.scheduler.wake_s(host.now_s)
        host.settle()
        states.append((2 * HOUR - host.now_s, slow.state, quick.state))
        if 2 * HOUR - host.now_s == 10:
            assert "being freed for reservation-1" in host.why(slow).summary
    assert states[-3:] == [
        (90, "pending", "running"),
        (10, "pending", "pending"),
        (0, "pending", "pending"),
    ]
    assert (slow.attempts, quick.attempts) == (1, 1)


@pytest.mark.parametrize("firm", [{"requeue": False}, {"preemptible": False}])
@pytest.mark.parametrize("limit", [{}, {"time_limit": 2 * HOUR - 10}])
def test_a_command_that_cannot_be_stopped_borrows_only_if_it_is_sure_to_be_gone(firm, limit):
    host = Hosted(8, tenants=[{"name": "x"}, {"name": "y", "quota": 8}])
    book(host, 8)
    job = host.submit(tenant="y", chips=8, **firm, **limit)
    assert (job.state, host.why(job).refusal.cause) == ("pending", "reservation")
    assert host.submit(tenant="y", chips=8, time_limit="1h", **firm).state == "running"


def test_a_command_that_must_not_run_twice_holds_up_none_that_may_borrow():
    host = Hosted(8, tenants=[{"name": "x"}, {"name": "y"}])
    book(host, 8)
    jobs = [host.submit(tenant="y", chips=8, requeue=it) for it in (False, True)]
    assert [job.state for job in jobs] == ["pending", "running"]


def test_it_moves_off_the_chips_of_a_firm_job_that_an_admin_has_extended():
    host = Hosted(16, tenants=[{"name": "x"}, {"name": "y", "quota": 16}])
    firm = host.submit("gang", "y", chips=8, preemptible=False, time_limit="1h")
    lent = host.submit("gang", "y", chips=8)
    assert host.state.holders(host.state.hold_chips[book(host, 8).number]) == [firm]
    host.kernel.extend(firm, 9 * HOUR, "admin", host.now_s)
    host.now_s = 2 * HOUR
    host.settle()
    own = host.submit("gang", "x", chips=8)
    assert (firm.state, lent.state, own.state) == ("running", "pending", "running")


@pytest.mark.parametrize("at", ["1h", "2.5h"])
def test_chips_that_fail_are_replaced_at_a_borrowers_cost(at):
    jobs = [gang(f"lent{n}", 8, "9h", tenant="y") for n in range(4)]
    jobs.append(gang("own", 16, at="3h", tenant="x"))
    faults = [{"at": at, "target": "a/tray-1"}]
    run = Played(
        cluster(32, tenants=TENANTS), jobs, 4 * HOUR, reservations=[booking(16)], faults=faults
    )
    assert run["own"].start_s == 3 * HOUR


@pytest.mark.parametrize("spares", [0, 8])
def test_a_job_on_it_gets_past_a_fault_and_a_spare_saves_the_borrower(spares):
    jobs = [gang("own", 16, "9h", tenant="x"), gang("lent", 8, "9h", tenant="y")]
    spec = cluster(24 + spares, tenants=[{"name": "x"}, {"name": "y", "quota": 8}], spares=spares)
    fault = {"at": "1h", "target": "a/tray-1"}
    run = Played(spec, jobs, 2 * HOUR, reservations=[booking(16, starts_in=0)], faults=[fault])
    (chips,) = run.state.hold_chips.values()
    assert (run["own"].state, run.state.chips_of[run["own"].number]) == ("running", chips)
    assert run.preempted() == ([] if spares else ["lent"])


def test_on_machines_it_takes_another_for_one_that_is_removed_or_cordoned():
    nodes = [{"name": f"n{n}", "chips": 4, "cpus": 4, "memory": GB} for n in range(3)]
    host = Hosted(0, tenants=[{"name": "x"}], driver="ray")
    for node in load_cluster(cluster(0, driver="ray", nodes=nodes)).pools[0].nodes:
        host.kernel.handle(w.NodeJoined("a", node), 0)
    host.state = host.kernel.state
    number = book(host, 4).number
    host.kernel.add_hold(HoldSpec(targets=["n0/card-1"]), 0)
    host.settle()
    assert host.state.holds[number].spec.targets == ("a/n1",)
    host.kernel.reconfigure(without_node(host.state.spec, "n1"))
    host.state = host.kernel.state
    host.settle()
    assert host.kernel.take_writes().holds[number].spec.targets == ("a/n2",)


def test_on_machines_it_keeps_its_cards_while_others_leave():
    nodes = [{"name": name, "chips": 4, "cpus": 4, "memory": GB} for name in ("n0", "n1", "n2")]
    host = Hosted(0, tenants=[{"name": "x"}, {"name": "y"}], driver="ray")
    for node in load_cluster(cluster(0, driver="ray", nodes=nodes)).pools[0].nodes:
        host.kernel.handle(w.NodeJoined("a", node), 0)
    host.kernel.add_hold(HoldSpec(targets=["n0"]), 0)
    hold = book(host, 6, starts_in=0)
    host.kernel.reconfigure(without_node(host.kernel.state.spec, "n0"))
    host.state = host.kernel.state
    assert host.state.hold_chips[hold.number].bit_count() == 6
    jobs = [host.submit("gang", name, chips=n) for name, n in (("y", 4), ("x", 4), ("y", 2))]
    assert [job.state for job in jobs[:2]] == ["pending", "running"]


def test_a_slurm_pool_says_whom_to_ask():
    host = Hosted(0, tenants=[{"name": "x"}], driver="slurm", work_dir="/shared")
    with pytest.raises(InvalidInput, match="scontrol create reservation"):
        book(host, 8)


def maintain(host, mode="maintenance"):
    (pool,) = host.state.inventory.pools
    return host.kernel.add_hold(HoldSpec(targets=[pool], mode=mode, starts_in="2h"), host.now_s)


@pytest.mark.parametrize(("mode", "early_s"), [("maintenance", [90, 10]), ("drain", [0, 0])])
def test_jobs_have_their_grace_before_maintenance_begins_and_do_not_come_back(mode, early_s):
    host = Hosted(16)
    maintain(host, mode)
    jobs, stopped_s = [host.submit(chips=8, grace=it) for it in (90, 10)], {}
    while host.now_s < 2 * HOUR:
        host.now_s = host.kernel.scheduler.wake_s(host.now_s)
        host.settle()
        for job in (job for job in jobs if job.state == "pending"):
            stopped_s.setdefault(job, 2 * HOUR - host.now_s)
            assert host.why(job).refusal.cause == "maintenance"
    assert [(stopped_s[job], job.attempts) for job in jobs] == [(s, 1) for s in early_s]


@pytest.mark.parametrize(("spare_s", "state"), [(29, "pending"), (31, "running")])
def test_a_command_starts_before_maintenance_only_if_its_grace_fits_too(spare_s, state):
    host = Hosted(8)
    maintain(host)
    assert host.submit(chips=8, time_limit=2 * HOUR - spare_s).state == state


def test_the_time_limit_that_is_advised_before_maintenance_leaves_room_for_the_grace():
    host = Hosted(8)
    maintain(host)
    job = host.submit(chips=8, time_limit="3h", grace="2m")
    assert "at most 1h 58m" in str(host.why(job).refusal)
