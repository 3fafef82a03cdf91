"""Serves a tuned model from a real Slurm, in a lab of its own: `… FOLDER BASE ADAPTER`."""

import sys
from pathlib import Path

from benchmarks.support import slurm_lab
from benchmarks.support.slurm_lab import slurm
from myriad_ops.server.child import ChildServer
from tests.ops.engines.killing import engines_under
from tests.ops.engines.tuned import ANSWER, QUESTION, serve_merged
from tests.ops.serving.callers import ready
from tests.servers import eventually, write_yaml


def slurm_jobs():
    listed = map(str.split, slurm("squeue", "-h", "--sort=i", "-o", "%i %j").splitlines())
    return [id for id, name in listed if name.startswith("myriad")]


def main(folder, base, adapter):
    slurm_lab.start(folder / "lab", {"gpu": [["n0", "n1", "n2"]]}, {"gpu": 1})
    neighbour = "--partition=gpu", "--nodelist=n2", "--gres=gpu:1", "--output=/dev/null"
    slurm("sbatch", *neighbour, "--wrap=sleep 3600")
    eventually(lambda: slurm("squeue", "-h", "-o", "%T") == "RUNNING")
    pool = {"name": "gpu", "driver": "slurm", "system": "dgx-h100", "work_dir": f"{folder}/work"}
    cluster = write_yaml(folder / "cluster.yaml", {"pools": [pool]})
    with ChildServer(folder / "home", f"--cluster={cluster}") as server, server.client() as client:
        client.models.add(adapter, "tuned", base=client.models.add(base, "base").reference)
        # All that the lab runs is under its first process.
        id = serve_merged(client, "gpu", lambda: engines_under(1, "llama-server"), replicas=2)
        first, second = slurm_jobs()
        assert client.job(id).attempts == 1, "the engines did not start again on the same nodes"

        slurm("scontrol", "update", f"JobId={second}", "TimeLimit=10", "Requeue=1")
        slurm("scontrol", "requeue", second)
        eventually(lambda: len(now := slurm_jobs()) == 2 and second not in now)
        ready(client, id)
        assert first in slurm_jobs(), "one replica's end stopped the other"

        client.update(id, replicas=3)  # The third waits for the neighbour, and is withdrawn.
        eventually(lambda: len(slurm_jobs()) == 3)
        client.update(id, replicas=1)
        eventually(lambda: slurm_jobs() == [first])
        (engine,) = eventually(lambda: len(e := engines_under(1, "llama-server")) == 1 and e)
        server.process.kill()
        server.process.wait()
    with ChildServer(folder / "home") as server, server.client() as client:
        ready(client, id)
        assert client.chat("merged", QUESTION, temperature=0).text == ANSWER
        assert engines_under(1, "llama-server") == [engine], "the next server did not adopt it"
        client.cancel(id)
        eventually(lambda: not slurm_jobs())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
