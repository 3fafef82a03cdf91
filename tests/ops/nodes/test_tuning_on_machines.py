"""A fine-tune across two joined machines."""

import re

import psutil

from tests.model_files import rows_file
from tests.ops.nodes.machines import Lab, all_gone
from tests.real_models import tiny_chat_model
from tests.servers import asked, eventually, logged


def test_a_ranks_death_ends_the_gang_and_its_checkpoint_fits_one_chip(tmp_path):
    """One story, since each rank takes seconds to start. The job is too long ever to finish."""
    spec = {"kind": "finetune", "model": str(tiny_chat_model(tmp_path / "tiny")), "steps": 10**6}
    spec |= {"data": str(rows_file(tmp_path / "rows.jsonl", 20)), "checkpoint_steps": 3}
    with Lab(tmp_path) as lab:
        client = lab.client
        for machine in [lab.join(name, "cores", "--cpus=1", wait=False) for name in "ab"]:
            machine.wait_until_joined()
        eventually(lambda: client.cluster().chips_free == 2)

        def output(job):
            job, text = client.job(job.id), "\n".join(client.logs(job.id))
            assert not job.state.ended, f"{job.reason}\n{text}"
            return text

        job = client.submit(spec | {"chips": 2, "layout": {"sharding": "fsdp"}})
        checkpoint = lab.server.home.jobs_folder / "work" / job.id / "checkpoint.safetensors"
        eventually(lambda: "2 processes under FSDP" in output(job) and checkpoint.exists())
        job = eventually(lambda: (now := client.job(job.id)).measured_step_s and now)
        assert (job.layout.dp, len(job.placement)) == (2, 2) and job.step_s > 0
        (run,) = eventually(lambda: client.observations().runs)
        assert (run.kind, run.job_id, run.layout.sharding) == ("finetune", job.id, "fsdp")
        ranks = [psutil.Process(up["pid"]).children()[0] for up in logged(lab.server, "worker_up")]
        sockets = asked(ranks, "net_connections").values()
        assert {each.laddr.ip[-9:] for its in sockets for each in its} == {"127.0.0.1"}

        ranks[1].kill()
        all_gone(ranks)
        eventually(lambda: (now := client.job(job.id)).restarts == 1 and now.state == "running")
        client.cancel(job.id)
        job = client.submit(spec | {"resume_from": job.id})
        resumed = r"Resuming after step (\d+) of 1,000,000, on 1 CPU thread"
        step = int(eventually(lambda: re.search(resumed, output(job)))[1])
        eventually(lambda: (client.job(job.id).measured_step or 0) > step)
        assert step >= 3
        assert [each.step for each in client.metrics(job.id)][: step + 2] == list(range(step + 2))
        client.cancel(job.id)
