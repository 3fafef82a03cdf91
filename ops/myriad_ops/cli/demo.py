"""`myriad demo`: one training job, from its plan through a lost cabinet to its end."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from myriad.errors import MyriadError
from myriad.units import format_duration
from myriad_ops.cli.jobs.job_view import follow, print_explanation, print_job
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table
from myriad_ops.cli.planning.plan_view import describe_layout, print_comparison

if TYPE_CHECKING:
    from myriad import Client, Job

_POOLS = [
    {"name": "kunlun", "system": "kunlun-64", "chips": 512},
    {"name": "hopper", "system": "dgx-h100", "chips": 512},
    {"name": "blackwell", "system": "gb200-nvl72", "chips": 360},
]
_JOB = {
    "name": "pretrain",
    "kind": "train",
    "model": "llama3-70b",
    "chips": 256,
    "global_batch": 1024,
    "seq_len": 8192,
    "steps": 500,
}
_SPEED = 600
_PATIENCE_WALL_S = 120.0


def demo(as_json: JsonFlag = False) -> None:
    """See Myriad plan a job, lose a cabinet under it, and recover."""
    from myriad_ops.server.child import ChildServer

    note(f"Starting a throwaway server. Its hardware is simulated, at {_SPEED:,} times real speed.")
    story = sys.stderr if as_json else sys.stdout
    with tempfile.TemporaryDirectory(prefix="myriad-demo-") as folder, redirect_stdout(story):
        cluster = Path(folder, "cluster.json")
        cluster.write_text(json.dumps({"pools": _POOLS}))
        options = f"--cluster={cluster}", f"--speed={_SPEED}", "--tray-actors=3"
        with ChildServer(Path(folder), *options) as server, server.client() as client:
            _compare_pools(client)
            job = _start(client)
            _explain_a_wait(client, job)
            _lose_a_cabinet(client, job)
            _heading("5. It ends, and accounts for the time that it lost")
            job = follow(client, job, show_events=False)
            print_job(job, show_plan=False)
    if as_json:
        print_json(job)
    if job.state != "succeeded":
        raise MyriadError(f"The demo's job is {job.state}. {job.reason}")
    note("\nAlarms travel in real time, so the demo's speed stretches `detection`.")
    note("Try your own: myriad plan examples/train.yaml --system dgx-h100 --system mi300x")


def _compare_pools(client: "Client") -> None:
    _heading("1. Llama 3 70B needs 256 chips. To a scheduler that counts chips, any pool will do")
    jobs = [client.submit(_JOB | {"pool": pool["name"]}) for pool in _POOLS]
    plans = [plan for job in jobs if (plan := _once_started(client, job).plan)]
    for job in jobs:
        client.cancel(job.id)
    print_table(
        ["pool", "system", "best layout", ">step", ">whole job", "basis"],
        (
            [
                plan.pools[0],
                plan.shares[0].system,
                describe_layout(plan.layout),
                f"{plan.step_s:.1f}s",
                format_duration((plan.days or 0) * 86400),
                plan.basis,
            ]
            for plan in plans
        ),
    )
    steps_s = [plan.step_s for plan in plans]
    console().print(
        f"Tried on each pool, it runs {max(steps_s) / min(steps_s):.1f} times as fast on the best "
        "as on the worst."
    )
    _until(lambda: (cluster := client.cluster()).chips_free == cluster.chips)


def _start(client: "Client") -> "Job":
    _heading("2. Left to choose, Myriad times layouts on the free chips and takes the fastest")
    job = _once_started(client, client.submit(_JOB))
    if job.plan:
        print_comparison(job.plan, job.runner_up)
    return job


def _explain_a_wait(client: "Client", first: "Job") -> None:
    _heading("3. A second job wants the same pool. Myriad says why it waits, and for how long")
    second = client.submit(_JOB | {"pool": first.placement[0].tray.partition("/")[0]})
    print_explanation(client.why(second.id))
    client.cancel(second.id)


def _lose_a_cabinet(client: "Client", job: "Job") -> None:
    cabinet = job.placement[0].cabinet
    _heading(f"4. Coolant leaks in {cabinet}. Myriad is not told, and has to find out")
    # A tray loads its simulator on first use, and at this speed that would pass for minutes lost.
    client.hardware.inspect(cabinet)
    client.hardware.inject_fault({"kind": "leak", "target": cabinet})
    for event in client.watch(job.id, timeout_s=_PATIENCE_WALL_S):
        if event.type in ("interrupted", "resumed"):
            console().print(event.message)
        if event.type == "resumed":
            break
    for finding in client.hardware.diagnose(job.id)[:1]:
        console().print(f"Diagnosis: {finding.cause}, in {finding.part}. {finding.advice}")


def _once_started(client: "Client", job: "Job") -> "Job":
    _until(lambda: client.job(job.id).state != "pending")
    return client.job(job.id)


def _until(condition: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + _PATIENCE_WALL_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise MyriadError("The demo's server has stopped making progress.")
        time.sleep(0.05)


def _heading(text: str) -> None:
    console().print(f"\n{text}", style="bold")
