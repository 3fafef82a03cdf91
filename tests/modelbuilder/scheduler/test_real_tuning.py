"""How a real fine-tune is planned, through the kernel and the scheduler alone."""

import json

import pytest

from myriad import InvalidInput
from myriad.specs.loading import load_job
from myriad_hwsim.models import builtin_config, read_shape
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.steps import Pace
from myriad_kernel.core.tasks import with_host_defaults
from myriad_kernel.store.observations import _OBSERVATION
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.tuning.workload import workload_of
from tests.builders import Hosted
from tests.modelbuilder.scheduler.queue.test_real_pools import Lab
from tests.modelbuilder.scheduler.queue.test_requesting import Hpc
from tests.real_training import small_gpt

TUNING = {"kind": "finetune", "model": "m@1", "data": "d@1", "steps": 100, "global_batch": 32}


def chats(question, answer, system=()):
    def turns(number):
        return *system, ("user", f"{number} {question}"), ("assistant", answer)

    return [{"messages": [{"role": r, "content": c} for r, c in turns(n)]} for n in range(100)]


LONG_ROWS = chats("Why? " * 200, "Well " * 190)


@pytest.fixture
def tuning(tmp_path):
    def admitted(shape="llama3-8b", config=(), rows=LONG_ROWS, **fields):
        (tmp_path / "config.json").write_text(json.dumps(builtin_config(shape) | dict(config)))
        (tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
        parameters = int(read_shape(builtin_config(shape), shape).parameters)
        model = ResolvedModel("m@1", "chat", "m@1", parameters, None, ModelFiles(tmp_path), None)
        spec, data = (
            load_job(TUNING | {"seq_len": 1024, "learning_rate": 1e-3} | fields),
            ResolvedDataset("d@1", tmp_path / "rows", 100),
        )
        return spec.model_dump() | {"workload": workload_of(spec, model, data).model_dump()}

    return admitted


@pytest.mark.parametrize(("method", "sharding"), [("lora", "none"), ("full", "fsdp")])
def test_it_spans_machines_and_is_sharded_only_where_it_must_be(tuning, method, sharding):
    job = Lab(a=4, b=4).submit_spec(tuning(chips=8, method=method))
    plan, (lease,) = job.running.plan, job.working_leases
    assert (plan.layout.dp, plan.layout.sharding) == (8, sharding)
    assert job.running.variables == {"MYRIAD_SHARDING": sharding}
    assert (lease.nodes, lease.devices) == (("a", "b"), ((0, 1, 2, 3),) * 2)
    assert plan.memory_bytes < plan.memory_capacity_bytes
    assert job.spec.layout.sharding is None  # Another size may call for the other.


def test_more_chips_are_predicted_to_be_faster_whatever_the_batch(tuning):
    jobs = (Lab(a=8).submit_spec(tuning(chips=chips, global_batch=6)) for chips in (1, 3, 8))
    one, three, eight = (job.running.plan.step_s for job in jobs)
    assert one > three > 0 < eight < one


def test_a_refusal_for_memory_names_the_chips_that_are_enough(tuning):
    refusal = Lab(a=8).submit_spec(tuning(method="full")).refusal
    chips = int(refusal.suggestion.split()[2])
    states = [
        Lab(a=8).submit_spec(tuning(method="full", chips=n)).state for n in (chips - 1, chips)
    ]
    assert (refusal.cause, states) == ("memory", ["rejected", "running"])
    pinned = Lab(a=8).submit_spec(tuning(method="full", layout={"sharding": "none"}))
    assert "may run out" in pinned.running.plan.warnings[0]


def test_a_family_that_the_simulator_lacks_is_planned_as_a_llama_of_its_size(tuning):
    unknown = tuning(config={"model_type": "novel", "num_attention_heads": None})
    assert unknown["workload"]["model"]["name"] == "stand-in"
    steps_s = [Lab(a=8).submit_spec(each).running.plan.step_s for each in (unknown, tuning())]
    assert steps_s[0] == pytest.approx(steps_s[1], rel=0.2)


def test_slurm_is_asked_for_its_nodes(tuning):
    hpc = Hpc()
    job = hpc.submit_spec(tuning(chips=8))
    hpc.grant(job, "n2", "n3")
    assert job.working_leases[0].nodes == ("n2", "n3")


def test_beside_simulated_chips_it_is_one_process_unless_it_asks_for_more(tuning):
    job = Hosted().submit_spec(tuning("llama3.2-1b", chips=16, memory="1GB"))
    assert (job.state, job.running.plan, len(job.working_leases[0].nodes)) == ("running", None, 1)

    def reserved(**fields):
        spec = with_host_defaults(load_job(tuning(chips=4, **fields)), has_gpu=True, tray_chips=8)
        return spec.gpus, spec.memory

    one, ddp, fsdp = reserved(), reserved(gpus=4), reserved(layout={"sharding": "fsdp"})
    assert (one[0], ddp[0], fsdp[0]) == (1, 4, 4)
    assert one[1] < fsdp[1] < 4 * one[1] < ddp[1]


@pytest.mark.parametrize("layout", [{"tp": 2}, {"sharding": "zero1"}, {"dp": 3}])
def test_a_layout_that_it_cannot_run_is_refused(layout):
    with pytest.raises(InvalidInput, match="layout: "):
        load_job(TUNING | {"layout": layout})


def test_with_a_range_it_grows_once_it_has_a_checkpoint(tuning):
    lab = Lab(a=4, b=4)
    other, job = lab.run(4), lab.submit_spec(tuning(chips={"min": 1, "max": 8}, steps=10_000))
    assert job.chips == 4
    epoch = job.working_leases[0].epoch
    for lab.now_s, step in ((30, 1), (3000, 1000)):
        lab.tell(w.Measured(epoch, step, {}, step / 10_000))
    lab.finish(other)
    assert job.resizes == 0
    lab.tell(w.Checkpointed(epoch, 0.1))
    lab.settle()
    assert (job.chips, job.running.plan.layout.dp, job.saved_progress) == (8, 8, 0.1)


def test_a_step_is_predicted_from_what_is_really_computed(tuning):
    def step_s(*row):
        return Lab(a=8).submit_spec(tuning("llama3.2-1b", rows=chats(*row))).running.plan.step_s

    short, long = "word " * 10, "word " * 100
    shared = step_s(short, short, [("system", long)])
    assert step_s(short, short) < shared < 0.6 * step_s(long + short, short)
    assert step_s(long, short) < step_s(short, long)  # Only answers get logits.


def test_its_measured_steps_correct_later_fine_tunes_and_no_other_plans(tuning):
    def run(spec, speed_up=None):
        plan = (job := lab.submit_spec(spec)).running.plan
        if speed_up:
            pace = Pace(100, 100, step_s=plan.step_s / speed_up, samples=99)
            lab.tell(w.Paced(job.working_leases[0].epoch, pace))
        lab.finish(job)
        return plan

    lab = Lab(a=8)
    later, script = tuning(chips=4, global_batch=50, rows=chats("Why?" * 99, "No.")), small_gpt()
    before, train_before = run(later), run(script)
    run(tuning(), speed_up=3)
    run(tuning(chips={"min": 2, "max": 8}, method="full"), speed_up=3)
    after = run(later)
    assert (after.basis, after.step_s) == ("observed", pytest.approx(before.step_s / 3, rel=0.05))
    assert run(script) == train_before
    for each in lab.state.observations.by_owner["default", "lab"]:
        assert _OBSERVATION.validate_json(_OBSERVATION.dump_json(each)) == each
