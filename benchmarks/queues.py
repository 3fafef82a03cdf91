"""A live server behind a queue of all sizes and priorities, against one of identical jobs.

It has one tenant, and simulates its trays itself. The varied jobs have 1 to 2,000 chips, priorities
of 0 to 1,000 and lengths of 10 minutes to a day, each drawn evenly. The identical ones have 1,000
chips. A ratio is of the processor time that the server and its solvers spend on one more such job
and its cancel. Other calls are another client's `job`.
"""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, percentile, shown
from benchmarks.support.clusters import Fields, gang, kunlun
from benchmarks.support.servers import running, submit_all, wall_s
from myriad import Client
from myriad_ops.server.child import ChildServer

CHIPS, JOBS, PAIRS, ENDINGS = 10_240, 20_000, 300, 30
_BETWEEN_CALLS_S = 0.005

Draw = Callable[[], Fields]


def run(inputs: Inputs) -> Iterator[Figure]:
    jobs = inputs.size(JOBS, 30)
    with loaded(inputs, CHIPS, partial(gang, 1000)) as load:
        identical_s = load.fill(jobs).pair_cpu_s()
    with loaded(inputs, CHIPS, varied_jobs()) as load:
        tenth_s = load.fill(jobs // 10).pair_cpu_s()
        varied_s = load.fill(jobs).pair_cpu_s()
        yield ratio("Submit and cancel, against identical jobs", varied_s, identical_s, 3)
        yield ratio("Ten times the queue: 20,000 jobs against 2,000", varied_s, tenth_s, 10)
        for what, work in (
            ("jobs are submitted and cancelled", load.pair_cpu_s),
            ("running jobs end", load.end_jobs),
            ("the queue is listed and explained", load.inspect),
        ):
            times_s = load.calls_during(work)
            detail = f"{len(times_s):,} calls, the slowest {shown(max(times_s), 'ms')}"
            p99_s = percentile(times_s, 0.99)
            yield measured(f"Other calls while {what}, p99", p99_s, "ms", at_most(0.05), detail)


def varied_jobs() -> Draw:
    rng = random.Random(0)

    def varied() -> Fields:
        chips, priority = rng.randint(1, 2000), rng.randint(0, 1000)
        return gang(chips, priority=priority, duration=rng.randint(600, 86400))

    return varied


def ratio(what: str, cost_s: float, base_s: float, most: float) -> Figure:
    detail = f"{shown(cost_s, 'ms')} against {shown(base_s, 'ms')}"
    return measured(what, cost_s / base_s, "×", at_most(most), detail)


@dataclass
class Load:
    server: ChildServer
    client: Client
    draw: Draw
    pairs: int
    endings: int
    submitted: int = 0

    def fill(self, jobs: int) -> "Load":
        submit_all(self.server, [self.draw() for _ in range(jobs - self.submitted)], at_once=16)
        self.submitted = jobs
        self._wait_for_rest()
        return self

    def pair_cpu_s(self) -> float:
        """With all that follows from them, such as preemptions, in the server and its solvers."""
        began_s = self._cpu_s()
        for _ in range(self.pairs):
            self.client.cancel(self.client.submit(self.draw()).id)
        self._wait_for_rest()
        return (self._cpu_s() - began_s) / self.pairs

    def end_jobs(self) -> None:
        for _ in range(self.endings):
            self.client.cancel(next(iter(self.client.jobs(state="running"))).id)
            time.sleep(0.1)

    def inspect(self) -> None:
        for page, job in zip(range(2000), self.client.jobs(state="pending"), strict=False):
            if page % 500 == 499:
                self.client.why(job.id)
                self.client.cluster()

    def calls_during(self, work: Callable[[], object]) -> list[float]:
        times_s: list[float] = []
        with ThreadPoolExecutor(1) as thread, self.server.client() as other:
            working = thread.submit(work)
            while not (times_s and working.done()):
                times_s.append(wall_s(other.job, f"job-{len(times_s) % self.submitted + 1}"))
                time.sleep(_BETWEEN_CALLS_S)
            working.result()
        return times_s

    def _cpu_s(self) -> float:
        """The solvers' workers count too, also those that have ended."""
        root = psutil.Process(self.server.process.pid)
        total_s = 0.0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total_s += sum(process.cpu_times()[:4])
        return total_s

    def _wait_for_rest(self) -> None:
        for _ in range(100):
            before_s = self._cpu_s()
            time.sleep(0.3)
            if self._cpu_s() - before_s < 0.05:
                return


@contextmanager
def loaded(inputs: Inputs, chips: int, draw: Draw) -> Iterator[Load]:
    with running(inputs, kunlun(chips), "--tray-actors=0") as (server, client):
        yield Load(server, client, draw, *inputs.size((PAIRS, ENDINGS), (20, 1)))
