"""How quickly commands start on machines that have joined a real pool.

They are all on this host, and each offers two cores as its chips. Every command has its sandbox. A
sweep is timed from its submit to its last end.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured, shown
from benchmarks.support.clusters import Fields
from benchmarks.support.servers import joined, running, wait_until
from myriad import Client

CLUSTER: Fields = {
    "pools": [{"name": "lab", "driver": "ray", "system": "cpu"}],
    "allow_commands": ["default"],
}
STARTS, SWEPT_JOBS_A_CHIP, CORES = 30, 25, 2


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, CLUSTER) as (server, client), ExitStack() as machines:
        machines.enter_context(
            joined(client, server.home.root, inputs.scratch / "nodes", CORES, "node0")
        )
        first_s, *later_s = (start_s(client) for _ in range(1 + inputs.size(STARTS, 1)))
        yield measured("A node's first command starts, after its submit", first_s, "ms", at_most(1))
        detail = f"median {shown(statistics.median(later_s), 'ms')}"
        yield measured(f"The slowest of the next {STARTS}", max(later_s), "ms", at_most(1), detail)
        yield sweep(inputs, client, "one node")
        for number in range(1, inputs.size(4, 2)):
            machines.enter_context(
                joined(client, server.home.root, inputs.scratch / "nodes", CORES, f"node{number}")
            )
        yield sweep(inputs, client, "four nodes")


def start_s(client: Client) -> float:
    """Until the program itself reads the clock, which here is the client's too."""
    began_s = time.time()
    job = client.wait(client.submit(command("date +%s.%N")).id)
    wait_until(lambda: (cluster := client.cluster()).chips_free == cluster.chips)
    return float("".join(client.logs(job.id))) - began_s


def sweep(inputs: Inputs, client: Client, where: str) -> Figure:
    """Only the second that each job sleeps counts as busy."""
    chips, began_s = client.cluster().chips, time.perf_counter()
    count = chips * inputs.size(SWEPT_JOBS_A_CHIP, 1)
    jobs = client.submit(command("sleep 1") | {"sweep": {"N": list(range(count))}})
    assert isinstance(jobs, list)
    ended = client.wait_all(*(job.id for job in jobs))
    took_s = time.perf_counter() - began_s
    assert {job.state for job in ended} == {"succeeded"}
    what = f"Chips busy under swept one-second jobs, on {where}"
    detail = f"{chips} chips, {shown(took_s, 's')}"
    return measured(what, count / (chips * took_s), "%", at_least(0.8), detail)


def command(line: str) -> Fields:
    return {"kind": "command", "command": line, "pool": "lab"}
