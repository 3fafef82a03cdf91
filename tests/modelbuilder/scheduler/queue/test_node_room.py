import random

import pytest

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.revisions import rollback_target
from myriad_kernel.core.steps import Pace
from tests.builders import Hosted


def test_memory_is_counted_for_each_tray_of_a_command():
    host = Hosted()
    host.submit(chips=24, memory="2GB")
    waiting = host.submit(memory="3GB")
    assert "need 3 GB of memory, and the host has 2 GB free" in host.why(waiting).summary


def test_small_jobs_cannot_starve_a_large_one():
    host = Hosted()
    first, large, small = host.submit(cpus=2), host.submit(cpus=4), host.submit()
    assert f"kept for {large.id}" in host.why(small).summary
    host.finish(first)
    assert (large.state, small.state) == ("running", "pending")


def test_a_job_that_only_a_cancel_could_start_holds_up_nobody():
    host = Hosted()
    host.submit("serve", cpus=2)
    assert (host.submit(cpus=3).state, host.submit().state) == ("pending", "running")


def test_the_fewest_and_least_important_jobs_make_room_and_it_is_kept_for_the_evictor():
    host = Hosted()
    low, middle, firm = host.submit(cpus=2), host.submit(priority=1), host.submit(preemptible=False)
    host.now_s = 10 * 86400.0  # Ageing would otherwise hand the room straight back.
    urgent = host.submit(cpus=2, priority=2)
    assert urgent.state == "pending", "it started before the workers were gone"
    host.settle()
    assert [j.state for j in (low, middle, firm, urgent)] == ["pending", *["running"] * 3]


@pytest.mark.parametrize("stop", ["crash", "preemption"])
def test_loading_a_model_again_is_lost_time_and_the_first_load_is_not(stop):
    host = Hosted()
    job = host.submit("finetune", data="d@1", cpus=4)

    def report(after_s, kind, *fields):
        host.now_s += after_s
        host.kernel.handle(kind(job.working_leases[0].epoch, *fields), host.now_s)
        host.settle()

    report(20, w.Checkpointed, 0.1)
    if stop == "crash":
        report(3, w.Failed, "its worker died.", True)
    else:
        host.now_s += 3
        urgent = host.submit(priority=1)
        host.settle()
        host.finish(urgent)
    report(7, w.Checkpointed, 0.1)
    report(70, w.Finished, "tuned@1")
    assert job.lost.by_cause_s == {"repeated_work": 3, "restart": 7}
    assert job.lost.elapsed_s == 100


@pytest.mark.parametrize("stop", ["crash", "preemption"])
@pytest.mark.parametrize(("saved_step", "repeated_s"), [(10, 30), (40, 0)])
def test_a_checkpoint_in_the_grace_period_saves_the_work(stop, saved_step, repeated_s):
    host = Hosted()
    job = host.submit(cpus=4)
    epoch = job.working_leases[0].epoch
    host.kernel.handle(w.Paced(epoch, Pace(10, 100, 10)), host.now_s)
    host.now_s += 30
    if stop == "crash":
        host.kernel.handle(w.Failed(epoch, "its worker died.", True), host.now_s)
        host.settle()
    else:
        host.submit(priority=1)
    for _ in range(2):
        host.kernel.handle(w.Paced(epoch, Pace(40, 100, saved_step)), host.now_s)
    assert job.lost.by_cause_s.get("repeated_work", 0) == repeated_s
    assert job.saved_progress == saved_step / 100


@pytest.mark.parametrize(
    ("saved_step", "resumed_at", "repeated_s"),
    [(None, 1, 40), (None, 31, 10), (None, 41, 0), (None, 50, 0), (20, 30, 40), (20, 41, 0)],
)
def test_only_the_steps_that_a_program_does_again_are_repeated(saved_step, resumed_at, repeated_s):
    host = Hosted()
    job = host.submit(cpus=4)
    epoch = job.working_leases[0].epoch
    host.kernel.handle(w.Paced(epoch, Pace(20, 100, saved_step, first_step=1)), host.now_s)
    host.now_s += 40
    host.kernel.handle(w.Paced(epoch, Pace(40, 100, saved_step, first_step=1)), host.now_s)
    host.kernel.handle(w.Failed(epoch, "its worker died.", True), host.now_s)
    host.settle()
    for step in 50, 60:
        pace = Pace(step, 100, first_step=resumed_at)
        host.kernel.handle(w.Paced(job.working_leases[0].epoch, pace), host.now_s)
    assert job.lost.by_cause_s.get("repeated_work", 0) == repeated_s


def _resumed_after_a_hang(host, first_step):
    """It works for 40 s, and hangs for 600 s. Returns the job and its first lease."""
    job = host.submit(cpus=4)
    epoch = job.working_leases[0].epoch
    host.now_s += 40
    host.kernel.handle(w.Paced(epoch, Pace(40, 100, first_step=1)), host.now_s)
    host.now_s += 600
    host.kernel.handle(w.Failed(epoch, "it has made no step.", True), host.now_s)
    host.settle()
    pace = Pace(50, 100, first_step=first_step)
    host.kernel.handle(w.Paced(job.working_leases[0].epoch, pace), host.now_s)
    return job, epoch


def test_a_hang_is_lost_time_even_if_no_step_is_repeated():
    job, _ = _resumed_after_a_hang(Hosted(), first_step=41)
    assert job.lost.by_cause_s["repeated_work"] == 600


def test_a_checkpoint_that_comes_after_the_program_has_resumed_saves_nothing():
    job, epoch = _resumed_after_a_hang(host := Hosted(), first_step=31)
    host.kernel.handle(w.Paced(epoch, Pace(40, 100, 40, first_step=1)), host.now_s)
    assert (job.lost.by_cause_s["repeated_work"], job.measured_step) == (610, 50)


def test_nobody_is_evicted_if_that_would_not_make_room():
    host = Hosted()
    low, _ = host.submit(), host.submit(cpus=3, preemptible=False)
    host.submit(cpus=2, priority=1)
    assert low.preemptions == 0


@pytest.mark.parametrize(("gpus", "share"), [(0, 0), (1, 0.25)])
def test_a_model_gets_a_gpu_where_there_is_one(gpus, share):
    assert Hosted(gpus=gpus).submit("serve").spec.gpus == share


def test_replicas_follow_scaling_down_to_none_and_back():
    host = Hosted(chips=8)
    job = host.submit("serve", chips=4, replicas=2, priority=1)
    host.kernel.scale(job, 0, "Idle.", 0.0)
    assert all(lease.is_draining for lease in job.open_leases)
    host.settle()
    assert (job.state, host.state.leased, host.state.hosted) == ("running", 0, {})
    filler = host.submit(chips=8)
    host.kernel.scale(job, 2, "Busy.", 0.0)
    host.settle()
    assert (len(job.working_leases), filler.preemptions) == (2, 1)


def test_only_models_that_have_loaded_are_rolled_back_to():
    host = Hosted()
    job = host.submit("serve", model="a@1")

    def update(model, loads):
        admission = host.kernel.admit("default", job.spec.model_copy(update={"model": model}))
        host.kernel.update(job, admission, "test", 0.0)
        if loads:
            host.kernel.handle(w.Ready(job.working_leases[0].epoch, job.spec.serves), 0.0)

    assert not host.kernel.abandon_update(job, job.spec.serves, "", 0.0)
    for model, loads in (("a@1", True), ("b@1", True), ("bad@1", False), ("bad@2", False)):
        update(model, loads)
    assert host.kernel.abandon_update(job, job.spec.serves, "", 0.0)
    assert (job.spec.model, rollback_target(job).model) == ("b@1", "a@1")


@pytest.mark.parametrize("seed", range(25))
def test_random_histories_never_overfill_the_host_and_drain(seed):
    rng = random.Random(seed)
    host = Hosted(chips=16, tenants=[{"name": "x", "quota": 8}, {"name": "y", "quota": 4}])
    for _ in range(80):
        host.now_s += rng.choice([1, 20_000])
        running = [job for job in host.state.jobs.values() if job.state == "running"]
        job, act = rng.choice(running or [None]), rng.random()
        if job is None or act < 0.4:
            kind = rng.choice(["command", "serve"])
            more = {"replicas": rng.randint(1, 2)} if kind == "serve" else {}
            fields = {"chips": rng.choice([1, 4, 8]), "cpus": rng.choice([0.5, 1, 2]), **more}
            host.submit(kind, rng.choice("xy"), priority=rng.randrange(3), **fields)
        elif act < 0.55:
            host.kernel.scale(job, rng.randrange(4), "", host.now_s)
        elif act < 0.7 and job.working_leases:
            epoch = rng.choice(job.working_leases).epoch
            host.kernel.handle(w.Failed(epoch, "died", may_pass=True), host.now_s)
        elif act < 0.85:
            host.kernel.cancel(job, "test", host.now_s)
        host.settle() if rng.random() < 0.7 else host.schedule()
        leases = [(j, lease) for j in host.state.jobs.values() for lease in j.open_leases]
        assert sum(job.spec.cpus for job, _ in leases) <= 4
    while host.state.jobs:
        host.now_s += 300  # Past any back-off.
        host.settle()
        running = [job for job in host.state.jobs.values() if job.state == "running"]
        assert running or not host.state.jobs, "jobs wait on an idle host"
        for job in running:
            host.kernel.cancel(job, "test", host.now_s)
    assert (host.state.leased, host.state.hosted) == (0, {})
