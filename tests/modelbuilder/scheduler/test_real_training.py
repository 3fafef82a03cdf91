"""`train` jobs with a command, through the kernel and the scheduler alone."""

from dataclasses import replace
from itertools import pairwise

import pytest

from myriad import Conflict
from myriad.specs.jobs import Layout
from myriad.specs.loading import load_job
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.clock import Stretch, Timeline
from myriad_kernel.core.steps import Pace, SlowTray, with_point
from myriad_kernel.core.tasks import with_layout_of
from myriad_kernel.core.views import job_view
from tests.builders import Hosted
from tests.modelbuilder.scheduler.queue.test_real_pools import Lab
from tests.real_training import report, small_gpt

LLAMA = {"model": "llama3.2-1b", "chips": 8, "global_batch": 16, "seq_len": 512}


def view(job, cluster):
    return job_view(job, cluster.now_s, None)


@pytest.mark.parametrize("build", [Hosted, lambda: Lab(a=4, b=4)])
def test_it_is_given_its_plan_and_only_its_program_ends_it(build):
    cluster = build()
    job = cluster.submit_spec(small_gpt(**LLAMA, layout={"tp": 2}, checkpoint_interval="1h"))
    given, layout = job.running.variables, job.running.plan.layout
    for name in ("tp", "pp", "dp", "cp", "ep", "vp", "micro_batch"):
        assert given[f"MYRIAD_{name.upper()}"] == str(getattr(layout, name))
    assert "--tensor-model-parallel-size 2 " in given["MYRIAD_MEGATRON_ARGS"]
    assert (given["MYRIAD_STEPS"], given["MYRIAD_CHECKPOINT_INTERVAL_S"]) == ("100", "3600")
    assert job.working_leases[0].nodes
    (order,) = cluster.kernel.take_orders()
    assert (order.pace.whole_s, job.progress_at(1e9)) == (None, 0)


def test_a_restart_keeps_the_layout_and_takes_no_simulated_time():
    lab = Lab(a=8, b=8)
    job = lab.submit_spec(small_gpt(**LLAMA))
    first = job.running.plan.layout
    report(lab, job, 50, 1.0, saved_step=40)
    lab.tell(w.Failed(job.working_leases[0].epoch, "it hung", may_pass=True))
    lab.settle()
    assert (job.restarts, job.running.ready_s, job.progress_at(1e9)) == (1, lab.now_s, 0.4)
    lab.lose("a")
    lab.lose("b")
    smaller = lab.kernel.admit("default", job.spec.model_copy(update={"chips": 4}))
    with pytest.raises(Conflict, match="could then never run"):
        lab.kernel.update(job, smaller, "admin", lab.now_s)
    lab.join("b", 8)
    assert (job.state, job.running.ready_s) == ("running", lab.now_s)
    assert job.spec.layout == job.running.plan.layout == first


def test_a_job_that_resumes_from_another_keeps_what_its_checkpoint_depends_on():
    whole = {"tp": 2, "pp": 2, "dp": 2, "micro_batch": 4, "sharding": "zero1"}
    source = load_job(small_gpt(**LLAMA, layout=whole))

    def layout(**fields):
        return with_layout_of(load_job(small_gpt(**LLAMA | fields)), source).layout

    assert layout() == Layout(**whole)
    assert layout(chips=16) == Layout(tp=2, pp=2, sharding="zero1")
    assert layout(layout={"tp": 1}) == Layout(tp=1, pp=2, sharding="zero1")
    assert layout(model="llama3-8b") == Layout()


def test_hangs_fail_a_job_only_while_it_gets_no_further():
    lab = Lab(a=2)
    job = lab.submit_spec(small_gpt())
    for step in (5, 9, 12, 20, 20, 18):
        assert job.state == "running"
        report(lab, job, step, 1.0, saved_step=3)
        lab.tell(w.Failed(job.working_leases[0].epoch, "it hung.", may_pass=True))
        lab.settle()
    assert (job.state, job.reason) == ("failed", "It hung. That has happened 3 times running.")


def test_its_measured_end_is_forecast_and_backfilled_against_but_is_no_promise():
    lab = Lab(a=4)
    running, blocked = lab.submit_spec(small_gpt(chips=2)), lab.run(4)
    assert lab.why(blocked).estimated_start_s is None
    predicted_short = lab.submit_spec(small_gpt(steps=1))
    limited, too_long = lab.run(1, time_limit=500), lab.run(1, time_limit=1000)
    assert limited.state == "pending"

    report(lab, running, 10, 9.0, pause_s=1.0)
    assert view(running, lab).expected_end_unix_s == lab.why(blocked).estimated_start_s == 900
    states = [job.state for job in (predicted_short, limited, too_long)]
    assert states == ["pending", "running", "pending"]

    lab.now_s = 5000.0
    lab.finish(limited)
    assert (running.state, too_long.state) == ("running", "pending")
    assert lab.why(blocked).estimated_start_s is None


def test_real_times_do_not_depend_on_the_clusters_speed():
    cluster, fast = Hosted(), Stretch(0, 1e9, 100)
    cluster.state.host = replace(cluster.state.host, speed=100.0, timeline=Timeline((fast,)))
    job = cluster.submit_spec(small_gpt())
    cluster.now_s = 1000.0
    report(cluster, job, 20, 0.5)
    seen = view(job, cluster)
    assert (seen.measured_step_s, seen.progress, seen.expected_end_unix_s) == (0.5, 0.2, 1e9 + 50)
    assert cluster.why(job).clock_speed == 100
    # The server comes back a minute later, at another speed.
    timeline = Timeline((fast, Stretch(999, 1e9 + 69, 1)))
    cluster.state.host = replace(cluster.state.host, speed=1.0, timeline=timeline)
    cluster.finish(job)
    assert (job.took_s, view(job, cluster).expected_end_unix_s) == (70, None)


def test_a_slow_node_is_named_by_comparing_placements():
    lab = Lab(a=2, b=2, c=2)
    fast = lab.submit_spec(small_gpt(chips=4))
    report(lab, fast, 100, 1.0)
    lab.finish(fast)
    kept, replaced = (share.tray for share in view(fast, lab).placement)
    lab.lose(replaced.removeprefix("lab/"))
    slow = lab.submit_spec(small_gpt(chips=4))
    events = slow.events
    for step in (20, 30):
        report(lab, slow, step, 1.5)
    seen = view(slow, lab)
    assert seen.slow_tray in {share.tray for share in seen.placement} - {kept}
    assert "1.5 times as long as the same work" in seen.slow_reason and slow.events == events + 1
    report(lab, slow, 40, 1.5, has_rank_times=True)
    assert not view(slow, lab).slow_tray
    report(lab, slow, 50, 1.5, slow=SlowTray(kept, 2.0, "the other trays"))
    assert view(slow, lab).slow_tray == kept
    lab.finish(slow)

    other_work = lab.submit_spec(small_gpt(chips=4, env={"MODE": "careful"}))
    report(lab, other_work, 30, 3.0)
    assert not view(other_work, lab).slow_tray


def test_the_loss_curve_stays_short_and_even_and_follows_a_resume():
    curve = ()
    for step in range(1, 5001):
        curve = with_point(curve, step, 1 / step)
    steps = [step for step, _ in curve]
    assert 24 <= len(curve) <= 48 and (steps[0], steps[-1]) == (1, 5000)
    assert len({later - earlier for earlier, later in pairwise(steps[:-1])}) == 1
    assert with_point(curve, 2, 9.0) == ((1, 1.0), (2, 9.0))
    assert Pace(10**6, 100).progress == 1
