"""Follows docs/guides/slurm.md in the lab, whose partition `gpu` has four nodes of one GPU."""

from pathlib import Path

import psutil
import yaml

from benchmarks.support.slurm_lab import slurm
from myriad_ops.server.child import ChildServer
from tests.manual import follow
from tests.servers import asked, eventually


def the_guide_leads_to_a_finished_job(folder):
    folder.mkdir()
    typed = {"/var/tmp/myriad-$USER": f"{folder}/local", "/scratch/$USER": f"{folder}/scratch"}
    typed["make install && source .venv/bin/activate"] = ""
    neighbour = "--partition=gpu", "--nodelist=n0", "--gres=gpu:1", "--output=/dev/null"
    slurm("sbatch", *neighbour, "--wrap=sleep 3600")
    with follow("docs/guides/slurm.md", folder, typed, up_options=()) as reader:
        assert "Pool gpu has 4 nodes in 2 pods." in reader.through("cluster discover")
        # As the guide says: keep the pools that you may use, and add what Slurm does not know.
        cluster = yaml.safe_load((folder / "cluster.yaml").read_text())
        cluster["pools"] = [
            p | {"oversubscription": 4} for p in cluster["pools"] if p["name"] == "gpu"
        ]
        (folder / "cluster.yaml").write_text(yaml.safe_dump(cluster))
        job_file = folder / "examples/gpt/job.yaml"
        job_file.write_text(job_file.read_text().replace("steps: 200", "steps: 20"))

        assert "others' jobs" in reader.through("myriad status")
        client = reader.server.client()
        eventually(lambda: client.cluster().pools[0].chips_occupied == 1)
        script = reader.through("--dry-run").partition("#!/bin/bash")[2].partition("The job is")[0]
        assert "--nodelist=n2,n3\n" in script
        reader.through("myriad why")
        eventually(lambda: client.job("job-1").state != "pending")
        id = slurm("squeue", "-h", "-t", "all", "-p", "gpu", "-w", "n2", "-o", "%i")
        assert slurm("scontrol", "write", "batch_script", id, "-") == f"#!/bin/bash{script}".strip()
        started = psutil.Process(reader.server.process.pid).children(recursive=True)
        assert not any("ray" in name for name in asked(started, "name").values())

        assert "Step 20: loss" in reader.through("myriad pull")
        job = client.job("job-1")
        assert (job.state, job.layout.dp, job.attempts) == ("succeeded", 2, 1)
        assert [share.tray for share in job.placement] == ["gpu/n2", "gpu/n3"]
        assert job.metrics["loss"] < 4 and (folder / "result/checkpoint.pt").stat().st_size

        assert reader.through("submit hello.sbatch").count("has GPU 0") == 2

        tuning = {"kind": "finetune", "model": str(folder.with_name("tiny")), "steps": 3}
        tuning |= {"data": str(folder / "examples/support/train.jsonl"), "chips": 2}
        job = client.wait(client.submit(tuning).id)
        assert (job.output, len(job.placement)) == ("tiny-tuned@1", 2), job.reason
        assert "2 processes under DDP" in "".join(client.logs(job.id))

        # What only a whole server shows: `kill -9`, and a way into the job from the next one.
        waits = "echo before; until [ -e go ]; do sleep 0.1; done; echo after"
        client.submit({"kind": "command", "command": waits})
        eventually(lambda: "before" in "".join(client.logs("job-4")))
        client.close()
        reader.server.process.kill()
        reader.server.process.wait()
        with ChildServer(reader.server.home.root) as server, server.client() as client:
            place = reader.run("myriad exec job-4 -- pwd").strip()
            Path(place, "go").touch()
            assert (client.wait("job-4").state, client.job("job-4").attempts) == ("succeeded", 1)
            assert "".join(client.logs("job-4")) == "before\nafter\n"
