"""How long a user waits for the `myriad` command.

Each is a whole command, from a new interpreter. `jobs` lists 20 jobs from a live server.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Figure, Inputs, at_most, measured, span
from benchmarks.support.clusters import gang, kunlun
from benchmarks.support.servers import command_s, running

RUNS, JOBS = 9, 20


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, kunlun(128), "--tray-actors=2") as (server, client):
        for _ in range(JOBS):
            client.submit(gang(8))
        for command in ("--help", "jobs"):
            times_s = [command_s(server.home.root, command) for _ in range(inputs.size(RUNS, 1))]
            yield measured(
                f"`myriad {command}`", median(times_s), "s", at_most(0.5), span(times_s, "s")
            )
    yield measured("`myriad demo`", command_s(inputs.scratch / "home", "demo"), "s", at_most(30))
