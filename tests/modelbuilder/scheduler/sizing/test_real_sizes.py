"""Real jobs with a range of sizes, through the kernel and the scheduler alone."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

from myriad.resources import Refusal
from myriad_kernel.core.decisions import NotReady, Preempt
from myriad_kernel.core.tray_messages import Outcome, RunEnded, StopRun
from myriad_modelbuilder.scheduler.solver import Solver
from tests.builders import DAY, HOUR
from tests.modelbuilder.scheduler.queue.test_real_pools import Lab
from tests.modelbuilder.scheduler.queue.test_requesting import Hpc
from tests.real_training import report, small_gpt

RANGED = small_gpt(model="llama3.2-1b", global_batch=64, seq_len=2048, steps=100_000)
RANGED |= {"chips": {"min": 2, "max": 8}}


def step(lab, job, number, **fields):
    lab.now_s += 10
    report(lab, job, number, 1.0, **fields)


def half_taken(**fields):
    lab = Lab(a=4, b=4)
    other, job = lab.run(4), lab.submit_spec(RANGED | fields)
    step(lab, job, 1)
    return lab, other, job


def test_it_grows_at_a_checkpoint_with_new_variables_and_the_same_batch():
    lab, other, job = half_taken()
    before = job.running.variables
    lab.now_s += HOUR
    step(lab, job, 3600)
    lab.finish(other)
    assert (job.chips, job.resizes) == (4, 0), "an hour of unsaved work would be lost"
    step(lab, job, 3610, saved_step=3610)
    lab.settle()
    after = job.running.variables
    assert (job.chips, job.resizes, job.saved_progress) == (8, 1, 0.0361)
    assert int(after["MYRIAD_DP"]) == 2 * int(before["MYRIAD_DP"])
    for name in ("TP", "PP", "CP", "SHARDING", "GLOBAL_BATCH"):
        assert after[f"MYRIAD_{name}"] == before[f"MYRIAD_{name}"]
    assert "--global-batch-size 64 " in after["MYRIAD_MEGATRON_ARGS"]
    for number in range(3611, 3620):
        step(lab, job, number)
    ((*_, seen),) = lab.state.observations.by_owner.values()
    assert (seen.spec.chips, seen.spec.layout) == (8, job.running.plan.layout)


def test_with_requeue_false_it_is_never_resized():
    lab, other, job = half_taken(requeue=False)
    lab.finish(other)
    step(lab, job, 20, saved_step=20)
    waiting = lab.run(6)
    lab.settle()
    assert (job.chips, job.attempts, waiting.state) == (4, 1, "pending")
    assert lab.why(job).sizing.choices[-1].verdict == "fixed"


def test_chips_that_it_gives_up_are_kept_through_its_grace_for_the_job_that_waits():
    lab = Lab(a=4, b=4)
    job = lab.submit_spec(RANGED)
    step(lab, job, 10, saved_step=10)
    first, second = lab.run(4), lab.run(4)
    assert (job.state, first.state) == ("pending", "pending")
    assert f"waits for {job.id}" in lab.why(first).summary
    lab.settle()
    assert (job.chips, first.state, second.state) == (4, "running", "pending")


def test_hours_of_unsaved_work_are_not_given_up_for_a_job_that_waits():
    lab = Lab(a=4, b=4)
    job = lab.submit_spec(RANGED)
    step(lab, job, 1)
    lab.now_s += 5 * HOUR
    step(lab, job, 18_000)
    waiting = lab.run(4)
    lab.settle()
    assert (job.chips, job.attempts, waiting.state) == (8, 1, "pending")
    step(lab, job, 18_010, saved_step=18_010)
    lab.settle()
    assert (job.chips, waiting.state) == (4, "running")


def test_a_stream_of_jobs_cannot_keep_one_that_never_saves_from_ending():
    lab = Lab(a=4, b=4)
    job = lab.submit_spec(RANGED)
    step(lab, job, 1)
    lab.now_s += DAY  # It has earned many resizes.
    step(lab, job, 1, saved_step=1)
    for _ in range(10):
        other = lab.run(4)
        lab.settle()
        if other.state == "running":
            step(lab, job, 1)
            lab.finish(other)
            step(lab, job, 1)
    assert job.resizes == 3


def test_it_is_not_stopped_while_a_full_disk_would_keep_it_from_starting_again():
    lab, other, job = half_taken()
    lab.state.host = replace(lab.state.host, is_disk_full=True)
    lab.finish(other)
    assert (job.state, job.chips) == ("running", 4)
    lab.state.host = replace(lab.state.host, is_disk_full=False)
    lab.settle()
    assert (job.state, job.chips) == ("running", 8)


def test_past_its_budget_it_goes_on_but_does_not_grow():
    lab, other, job = half_taken()
    spent = SimpleNamespace(refusal=Refusal(cause="budget", message="it is spent."))
    lab.state.host = replace(lab.state.host, budgets={"default": spent})
    lab.finish(other)
    assert (job.chips, lab.why(job).sizing.choices[-1].verdict) == (4, "limit")
    lab.kernel.commit(Preempt((job,), ""), lab.now_s)
    lab.settle()
    assert (job.state, job.chips, job.attempts) == ("running", 4, 2)
    lab.state.host = replace(lab.state.host, budgets={})
    lab.settle()
    assert job.chips == 8


def test_its_chips_stay_kept_although_it_is_planned_again_while_it_stops():
    lab = Lab(a=4, b=4)
    job = lab.submit_spec(RANGED)
    step(lab, job, 10, saved_step=10)
    lab.run(4)
    nominations = lab.kernel.scheduler.cache.nominations
    kept = nominations[job.number]  # As if the estimator had learnt something since.
    stale = replace(kept.option, candidates=kept.option.candidates[:-1])
    nominations[job.number] = replace(kept, option=stale)
    later = lab.run(4, priority=1)
    stops = [it for it in lab.kernel.take_orders() if isinstance(it, StopRun)]
    lab.tell(RunEnded(stops[0].epoch, lab.now_s, Outcome.STOPPED))
    lab.schedule()
    assert (job.attempts, later.state) == (2, "pending")


def test_a_lost_machine_leaves_it_running_on_the_other():
    lab = Lab(a=4, b=4)
    job = lab.submit_spec(RANGED)
    lab.lose("a")
    assert (job.state, job.chips, job.restarts) == ("running", 4, 1)


class Slow(Solver):
    """Answers only when it is asked a second time."""

    def __init__(self):
        self.questions = {}

    def answer(self, key, build):
        if key in self.questions:
            return self.questions.pop(key)()
        self.questions[key] = build()
        raise NotReady(Future())


def test_cycles_that_must_wait_for_every_answer_come_to_rest():
    class Patient(Lab):
        def schedule(self):
            self.kernel.scheduler.starter.solver = solver
            for _ in range(20):
                try:
                    return super().schedule()
                except NotReady:
                    self.now_s += 0.01
            raise AssertionError("it asks for ever")

    solver = Slow()
    lab = Patient(a=4, b=4)
    jobs = [lab.submit_spec(RANGED | {"layout": {"tp": 1, "pp": 1}}) for _ in range(2)]
    lab.settle()
    assert [(job.state, job.chips) for job in jobs] == [("running", 4)] * 2


def test_in_slurm_a_short_job_asks_for_idle_nodes_and_a_long_one_waits_for_more():
    hpc = Hpc(**{f"n{n}": 4 for n in range(4)})
    wide = RANGED | {"chips": {"min": 4, "max": 16}}
    short, long = hpc.submit_spec(wide | {"steps": 1000}), hpc.submit_spec(wide | {"steps": 10**7})
    assert (short.request.chips, set(short.request.wanted)) == (8, {"n4", "n5"})
    assert (long.request.chips, long.request.nodes, long.request.wanted) == (16, 4, ())
    hpc.grant(short, "n4", "n5")
    assert (short.state, short.chips) == ("running", 8)
    assert "it takes 8 of lab" in short.running.sizing.summary
    assert hpc.why(short).sizing.choices[-1].verdict == "fixed"
