"""Whether a server's memory and descriptors level off in an hour of use and abuse.

Six users of nested tenants share 1,024 simulated chips, at a load that the cluster keeps up with.
They submit gangs, training jobs and ranges of sizes, cancel jobs, run an app and read bills. There
are faults that repair themselves, drains, reservations, scrapes, the console's calls, refused calls
and revoked tokens. About 30 readers at a time have stopped reading a job's events, a growing log or
a run's events. Twelve stay to the end, and the rest go after 30 s.

A joined node runs commands that report steps, sweeps, and jobs that wait for them. Each calls a
webhook, and is then pulled and deleted. The gateway passes chats, stored responses and batches to
a stand-in engine.

Memory and descriptors are sampled every 5 s. Memory leaves out mapped files, whose pages the host
may drop at any time, which would hide a leak. Growth is over the second half hour, from the median
of its first two minutes to that of its last two, and the slope is by least squares. The tree is the
server with all its descendants: Ray, the tray actors, the solvers and the workers.

Some growth is to be expected in the first hours, while bounded caches fill: SQLite's pages, the
placements that the fabric remembers, and the numbers of an engine's last 10,000 requests.
"""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from benchmarks.harness import Figure, Inputs, Unit, at_most, measured, shown
from benchmarks.support.servers import joined, running
from benchmarks.support.soak_real import RealLoad
from benchmarks.support.soak_simulated import CLUSTER, SimulatedLoad, Steps
from myriad import Client

HOUR_S, SAMPLE_EVERY_S, PRINT_EVERY_S, MEDIAN_OF_S = 3600, 5, 60, 120


class Sample(NamedTuple):
    minute: float
    waiting_jobs: int
    server_bytes: int
    server_descriptors: int
    tree_bytes: int
    tree_descriptors: int

    def __str__(self) -> str:
        return (
            f"minute {self.minute:.0f}: {self.waiting_jobs} jobs wait; the server has "
            f"{self.server_bytes / 1e6:.1f} MB and {self.server_descriptors} descriptors, "
            f"the tree {self.tree_bytes / 1e6:.1f} MB and {self.tree_descriptors}"
        )


def sample(server: psutil.Process, admin: Client, minute: float) -> Sample:
    sizes = []
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error):
            memory = process.memory_info()
            sizes.append((memory.rss - memory.shared, process.num_fds()))
    waiting = len(admin.jobs(state="pending"))
    return Sample(minute, waiting, *sizes[0], *map(sum, zip(*sizes, strict=True)))


def soak(server: psutil.Process, admin: Client, steps: Steps, length_s: int) -> list[Sample]:
    start_s, samples = time.monotonic(), []
    for second in range(length_s + 1):
        time.sleep(max(start_s + second - time.monotonic(), 0))
        if second % SAMPLE_EVERY_S == 0:
            samples.append(sample(server, admin, second / 60))
        if second % PRINT_EVERY_S == 0:
            print(f"soak: {samples[-1]}", flush=True)
        for step, period_s in steps.items():
            if second % period_s == 0:
                step()
    return samples


def growth(
    what: str, minutes: Sequence[float], values: Sequence[float], unit: Unit, most: float
) -> Figure:
    """By medians, since a worker or a reader may be passing through."""
    count = MEDIAN_OF_S // SAMPLE_EVERY_S
    first, last = statistics.median(values[:count]), statistics.median(values[-count:])
    slope = statistics.linear_regression(minutes, values).slope
    detail = f"{shown(first, unit)} to {shown(last, unit)}; {shown(slope, unit)} a minute"
    return measured(
        f"Second half hour: growth of {what}", last - first, unit, at_most(most), detail
    )


def run(inputs: Inputs) -> Iterator[Figure]:
    with (
        running(inputs, CLUSTER, "--tray-actors=2") as (server, admin),
        joined(admin, server.home.root, inputs.scratch / "node", cpus=2),
        SimulatedLoad(server, admin) as simulated,
        RealLoad(inputs, simulated.users[0], simulated.tokens["user-0"]) as real,
    ):
        steps = simulated.periods_s() | real.periods_s()
        samples = soak(psutil.Process(server.process.pid), admin, steps, inputs.size(HOUR_S, 10))
        jobs, log = admin.jobs(), server.log.read_text()
    states = Counter(job.state for job in jobs).most_common()
    yield measured("Jobs", len(jobs), detail=", ".join(f"{n:,} {state}" for state, n in states))
    yield measured("Preemptions", sum(job.preemptions for job in jobs))
    yield measured("Restarts after faults", sum(job.restarts for job in jobs))
    yield measured("Calls of the webhook", real.webhook_calls)
    yield measured("Requests to the model", real.requests)
    yield measured("Errors in the server's log", log.count('"level": "error"'), "", at_most(0))
    minutes, *series = zip(*samples[len(samples) // 2 :], strict=True)
    yield growth("the queue", minutes, series[0], "", 5)
    yield growth("the server's memory", minutes, series[1], "MB", 5e6)
    yield growth("the server's descriptors", minutes, series[2], "", 10)
    yield growth("the tree's memory", minutes, series[3], "MB", 20e6)
    yield growth("the tree's descriptors", minutes, series[4], "", 20)
