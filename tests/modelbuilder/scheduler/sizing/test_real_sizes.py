"""Real jobs with a range of sizes, through the kernel and the scheduler alone."""

from concurrent.futures import Future

from myriad_kernel.core.decisions import NotReady
from myriad_modelbuilder.scheduler.solver import Solver
from tests.builders import HOUR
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
