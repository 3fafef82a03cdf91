"""A queue of many sizes and priorities is indexed, and each of a server's cycles is bounded."""

import random

import pytest

from myriad_modelbuilder.scheduler import cycle
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.forecast import simulation
from myriad_modelbuilder.scheduler.queue import cache, queue_pass
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from tests.builders import HOUR, Hosted, Played, cluster, gang
from tests.modelbuilder.whatif.replay.test_histories import random_scenario


@pytest.fixture
def always_deep(monkeypatch):
    monkeypatch.setattr(cache, "DEEP_BUCKETS", 0)


@pytest.fixture
def tries(monkeypatch):
    """The jobs that cycles have tried to serve."""
    tried, serve = [], cycle.Cycle._serve

    def counting(self, bucket):
        tried.append(bucket.head.job)
        return serve(self, bucket)

    monkeypatch.setattr(cycle.Cycle, "_serve", counting)
    return tried


def enqueue(host, specs):
    """All before the next cycle."""
    schedule, host.schedule = host.schedule, lambda: None
    jobs = [host.submit("gang", **spec) for spec in specs]
    host.schedule = schedule
    return jobs


def cycles_until_rest(host):
    for count in range(1, 100):
        host.settle()
        if host.kernel.scheduler.wake_s(host.now_s) > host.now_s:
            return count
    raise AssertionError("cycles go on with nothing changing")


@pytest.mark.parametrize("seed", range(6))
def test_the_index_has_the_order_and_the_ageing_of_a_plain_queue(seed, monkeypatch):
    rng, host = random.Random(seed), Hosted(64, tenants=[{"name": "x"}, {"name": "y", "quota": 8}])
    host.submit("gang", "x", chips=64, priority=10**9)
    monkeypatch.setattr(cache, "DEEP_BUCKETS", 0)
    own, jobs = host.kernel.scheduler.cache, []
    for _ in range(120):
        host.now_s += rng.choice([1, HOUR, 9 * HOUR])
        priority = rng.choice([-(10**9), *range(12)])
        fields = {"chips": rng.choice([9, 16, 24]), "priority": priority}
        jobs.append(host.submit("gang", rng.choice("xy"), **fields))
        if rng.random() < 0.3:
            host.kernel.cancel(jobs.pop(rng.randrange(len(jobs))), "test", host.now_s)
    host.schedule()

    def order():
        ageing = own.ageing()
        return [(p.job, ageing.level(p)) for p in jobs_in_order(own, ageing, host.now_s)]

    indexed = order()
    monkeypatch.setattr(cache, "DEEP_BUCKETS", 1000)
    assert indexed == order()
    assert len(indexed) == len(jobs)
    assert any(level > job.spec.priority for job, level in indexed)


@pytest.mark.parametrize("seed", range(6))
def test_ruling_jobs_out_changes_no_start(seed, monkeypatch):
    rng = random.Random(seed)
    jobs = [
        gang(f"j{n}", rng.randint(1, 64), rng.randint(60, 4 * HOUR), at=rng.randrange(8 * HOUR))
        | {"priority": rng.randrange(4), "preemptible": rng.random() < 0.7}
        for n in range(50)
    ]

    def starts():
        return [(job.start_s, job.end_s) for job, _ in Played(cluster(64), jobs).jobs]

    plain = starts()
    monkeypatch.setattr(cache, "DEEP_BUCKETS", 0)
    assert starts() == plain


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_job_starts_just_as_a_whole_cycle_would_start_it(seed, monkeypatch, tries):
    scenario = random_scenario(random.Random(seed)) | {"holds": []}
    for job in scenario["jobs"]:
        job["at"] *= 8

    def history():
        tries.clear()
        return [(j.start_s, j.end_s, [*j.shares()]) for j, _ in Played(**scenario).jobs], len(tries)

    quick, fewer = history()
    monkeypatch.setattr(cache.SchedulerCache, "is_quiet", False)
    whole, more = history()
    assert quick == whole and fewer < more


@pytest.mark.parametrize("seed", range(8))
def test_no_job_is_ruled_out_that_could_start(seed, always_deep):
    played = Played(**random_scenario(random.Random(seed)), until=0)
    for hour in range(1, 13):
        played.go(until=hour * HOUR)
        for job in (job for job in played.state.jobs.values() if job.is_waiting):
            assert played.scheduler.refusal(played.state, job, played.now_s), job.id
    played.go()
    assert not played.state.jobs


def test_a_submit_and_a_cancel_try_only_the_new_job_and_the_first(tries):
    rng, host = random.Random(0), Hosted(1024)
    host.submit("gang", chips=1000, priority=500, preemptible=False)
    enqueue(host, [{"chips": rng.randint(25, 999), "priority": n % 400} for n in range(600)])
    cycles_until_rest(host)
    assert len(tries) < 20
    tries.clear()
    job = host.submit("gang", chips=100, priority=7)
    host.kernel.cancel(job, "test", host.now_s)
    host.schedule()
    assert len(tries) <= 3


def test_why_takes_the_order_of_a_long_queue_from_the_forecast(monkeypatch):
    monkeypatch.setattr(simulation, "LONG_QUEUE_JOBS", 10)
    host = Hosted(64, tenants=[{"name": "x"}, {"name": "y", "weight": 2}])
    host.submit("gang", "x", chips=64, priority=9)
    jobs = enqueue(
        host, [{"tenant": "xy"[n % 2], "chips": 64, "priority": n % 3} for n in range(12)]
    )
    host.schedule()
    own = host.kernel.scheduler.cache
    forecast = simulation.forecast_in_process(own, host.now_s)
    counted_here = [host.why(job).jobs_ahead for job in jobs]
    assert sorted(counted_here) == list(range(12))
    monkeypatch.delattr("myriad_modelbuilder.scheduler.explanation.jobs_in_order")
    assert [explain(own, job, 0.0, forecast=forecast).jobs_ahead for job in jobs] == counted_here


def awkward_queue(host, count):
    """Each is smaller than the one before, and so is not ruled out by it. The last can start."""
    host.submit("gang", chips=512, priority=2000, preemptible=False, duration="1h")
    first = host.submit("gang", chips=1024, priority=1500)
    long = [{"chips": 500 - n, "priority": 1000 - n} for n in range(count)]
    *_, last = enqueue(host, [*long, {"chips": 8, "duration": "10m"}])
    return first, last


def test_cycles_are_bounded_and_reach_the_end_with_the_reservation_kept(tries):
    host = Hosted(1024)
    first, last = awkward_queue(host, 300)
    for _ in range(300 // queue_pass.MOST_WASTED_TRIES + 1):
        assert last.state == "pending"
        tries.clear()
        host.schedule()
        assert len(tries) <= queue_pass.MOST_WASTED_TRIES + 1
        assert host.kernel.scheduler.cache.reservations[first.number].start_s == HOUR
    assert last.state == "running"
    assert host.state.leased.bit_count() == 512 + 8
    cycles_until_rest(host)


def test_constant_changes_do_not_starve_the_end_of_the_queue(tries):
    host = Hosted(1024)
    _, last = awkward_queue(host, 300)
    for _ in range(queue_pass.MOST_RESTARTS + 2 * 300 // queue_pass.MOST_WASTED_TRIES + 2):
        tries.clear()
        brief = host.submit("gang", chips=1, priority=1400, duration="1m")
        assert brief.state == "running"
        assert len(tries) <= queue_pass.MOST_WASTED_TRIES + 3
    assert last.state == "running"
    assert all(job.spec.duration <= HOUR for job in host.state.holder_of.values())


def test_a_burst_starts_in_order_over_several_cycles():
    host = Hosted(256)
    jobs = enqueue(host, [{"chips": 1, "priority": n % 7} for n in range(300)])
    host.schedule()
    assert len(host.state.chips_of) == queue_pass.MOST_DECISIONS
    assert cycles_until_rest(host) <= 256 // queue_pass.MOST_DECISIONS
    ranked = sorted(jobs, key=lambda job: (-job.spec.priority, job.number))
    assert list(host.state.chips_of) == [job.number for job in ranked[:256]]
    assert not any(job.preemptions for job in jobs)
