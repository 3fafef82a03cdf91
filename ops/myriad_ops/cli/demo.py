"""`myriad demo`."""

import tempfile
from pathlib import Path

from myriad.errors import MyriadError
from myriad_ops.cli.jobs.job_view import follow, print_job
from myriad_ops.cli.output import JsonFlag, console, note, print_json

_JOB = {
    "name": "pretrain",
    "kind": "train",
    "model": "llama3-70b",
    "chips": 256,
    "global_batch": 1024,
    "seq_len": 8192,
    "steps": 1000,
}
_SPEED = 4000


def demo(as_json: JsonFlag = False) -> None:
    """Train Llama 3 70B on a throwaway simulated cluster, and show why it went where it did."""
    from myriad_ops.server.child import ChildServer

    note("Starting a server with a simulated cluster of three kinds of supernode…")
    with (
        tempfile.TemporaryDirectory(prefix="myriad-demo-") as folder,
        ChildServer(Path(folder), f"--speed={_SPEED}", "--tray-actors=4") as server,
        server.client() as client,
    ):
        for pool in client.cluster().pools:
            note(f"  {pool.name}: {pool.chips} × {pool.system}, in {pool.domains} scale-up domains")
        note(f"Submitting Llama 3 70B on {_JOB['chips']} chips. Time runs {_SPEED:,} times faster.")
        job = follow(client, client.submit(_JOB))
    if as_json:
        print_json(job)
    else:
        console().print()
        print_job(job)
    if job.state != "succeeded":
        raise MyriadError(f"The demo's job is {job.state}. {job.reason}")
