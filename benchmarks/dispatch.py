"""How quickly commands start on machines that have joined a real pool."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured, shown
from benchmarks.support.clusters import Fields
from benchmarks.support.servers import MYRIAD, running, token_of, wait_until
from myriad import Client
from myriad_ops.server.child import ChildServer

CLUSTER: Fields = {
    "pools": [{"name": "lab", "driver": "ray", "system": "cpu"}],
    "allow_commands": ["default"],
}
STARTS, SWEPT_JOBS, CORES = 30, 200, 2


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, CLUSTER) as (server, client), ExitStack() as machines:
        machines.enter_context(joined(inputs, server, client, "node0"))
        first_s, *later_s = (start_s(client) for _ in range(1 + STARTS))
        yield measured("A node's first command starts, after its submit", first_s, "ms", at_most(1))
        detail = f"median {shown(statistics.median(later_s), 'ms')}"
        yield measured(f"The slowest of the next {STARTS}", max(later_s), "ms", at_most(1), detail)
        yield sweep(client, "one node")
        for number in range(1, 4):
            machines.enter_context(joined(inputs, server, client, f"node{number}"))
        yield sweep(client, "four nodes")


@contextmanager
def joined(inputs: Inputs, server: ChildServer, client: Client, name: str) -> Iterator[None]:
    before = client.cluster()
    options = "--pool=lab", f"--name={name}", f"--cpus={CORES}", f"--folder={inputs.scratch}/nodes"
    with (
        (inputs.scratch / f"{name}.log").open("w") as log,
        subprocess.Popen(
            [*MYRIAD, "join", before.address, *options],
            env=os.environ | {"MYRIAD_TOKEN": token_of(server)},
            stdout=log,
            stderr=log,
        ) as machine,
    ):
        try:
            wait_until(lambda: client.cluster().chips_free == before.chips + CORES, 120)
            yield
        finally:
            machine.terminate()


def start_s(client: Client) -> float:
    """Until the program itself reads the clock, which here is the client's too."""
    began_s = time.time()
    job = client.wait(client.submit(command("date +%s.%N")).id)
    wait_until(lambda: (cluster := client.cluster()).chips_free == cluster.chips)
    return float("".join(client.logs(job.id))) - began_s


def sweep(client: Client, where: str) -> Figure:
    """Only the second that each job sleeps counts as busy."""
    chips, began_s = client.cluster().chips, time.perf_counter()
    jobs = client.submit(command("sleep 1") | {"sweep": {"N": list(range(SWEPT_JOBS))}})
    assert isinstance(jobs, list)
    ended = client.wait_all(*(job.id for job in jobs))
    took_s = time.perf_counter() - began_s
    assert {job.state for job in ended} == {"succeeded"}
    what = f"Chips busy under {SWEPT_JOBS} swept one-second jobs, on {where}"
    detail = f"{chips} chips, {shown(took_s, 's')}"
    return measured(what, SWEPT_JOBS / (chips * took_s), "%", at_least(0.8), detail)


def command(line: str) -> Fields:
    return {"kind": "command", "command": line, "pool": "lab"}
