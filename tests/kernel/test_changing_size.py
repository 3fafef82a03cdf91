from myriad.specs.any_job import JobChanges
from myriad_kernel.api.job_changes import change
from tests.kernel.job_service import ADMIN, exiting, in_loop

SMALL = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 256, "vocab_size": 256}
SMALL |= {"num_hidden_layers": 2, "num_attention_heads": 4}
TRAINING = {"kind": "train", "global_batch": 16, "seq_len": 64, "steps": 10}
TRAINING |= {"model": {"name": "small", "config": SMALL}, "layout": {"tp": 1, "pp": 1, "cp": 1}}


@in_loop
async def test_a_training_job_that_has_run_can_go_on_with_fewer_chips(site):
    async with site.server() as controller:
        site.driver.tasks.kinds["train"] = site.commands
        await site.send(exiting("wait", chips=4, **TRAINING))
        job = controller.state.jobs[1]
        await site.until(lambda: site.scripts.runs)
        assert job.spec.layout.dp == 4
        blocker = await site.send({"kind": "gang", "chips": 16, "duration": "99d", "priority": 1})
        await site.until(lambda: job.is_waiting)
        await controller.ask(lambda: change(controller, job, JobChanges(chips=2), ADMIN))
        await site.cancel(blocker.id)
        await site.until(lambda: job.attempts == 2)
        assert (job.spec.layout.dp, job.spec.layout.tp) == (2, 1)
